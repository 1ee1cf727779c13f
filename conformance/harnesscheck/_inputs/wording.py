"""Exceptions and environments in words, for timelines."""

from harness_spec._internal import Chain, Environment, Failure
from harnesscheck._core.text import brief


def failure_in_words(failure: Failure, *, transient: bool = False) -> str:
    message = "" if failure.message is None else brief(failure.message)
    if transient:
        first = f"a {'subclass of the ' if failure.name else ''}transient error"
        first, second = f"{first} {message}".rstrip(), "a refused connection"
    else:
        first, second = f"{failure.name.removeprefix('builtins.')}({message})", "a transient error"
    return {
        Chain.ALONE: first,
        Chain.CAUSE: f"{first} from {second}",
        Chain.CONTEXT: f"{first} while handling {second}",
        Chain.GROUP: first if transient else f"a group of {second} and {first}",
    }[failure.chain]


def environment_in_words(environment: Environment) -> list[str]:
    words = ["a second instance at work beside it"] if environment.neighbour else []
    if step := environment.clock_step_ms:
        words.append(f"the wall clock steps by {step / 1000:+g}s before each step")
    return words
