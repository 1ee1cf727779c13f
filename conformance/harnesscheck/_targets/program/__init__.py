"""An unmodified program as a target of the agent part: `verify --run`, and `verify agent.toml`.

    steps -> world -> the program, as a real process -> its provider's client -> endpoint -> facts

Start with `world`, which carries out steps and records facts. Around it:

    what the user says     settings, own_tools, table, presets/; template, for `init`
    the first plain run    subject, first_run, profile, own_server
    what to try            variant, scenarios, cases, generator, calls
    the server             endpoint, exchange; model, replies, answers; mcp; backend
    names and arguments    toolbox, own_toolbox
    the process            runs, scratch, launching, forking, confinement, standalone/
    time                   waiting, activity, clock
"""
