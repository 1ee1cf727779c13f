"""An agent in this process, judged with the user's own tools and settings.

Scenarios are still written for the suite's tools, whose arguments the judge understands:

    listing    what the user states of their tools
    casting    which of their examples plays each call of a scenario
    bridge     swaps the two at the port, on the way to the agent and back
    effects    replaces the functions that would have had a real effect
    first_run  checks that each stand-in has taken hold
    limits     cases that are sized to the agent's own limits
    variant    the search that results
"""
