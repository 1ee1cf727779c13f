"""Awkward inputs for every part: values, exceptions, order and the environment.

Tidy scenarios find only the faults that their author thought of. A step generator therefore asks
`Sources` wherever it would have written a constant.
"""

from harnesscheck._inputs.errors import exception, is_timeout, plainer_failures
from harnesscheck._inputs.sources import Kind, Sources
from harnesscheck._inputs.values import nested, nestings, reordered
from harnesscheck._inputs.wording import environment_in_words, failure_in_words

__all__ = [
    "Kind",
    "Sources",
    "environment_in_words",
    "exception",
    "failure_in_words",
    "is_timeout",
    "nested",
    "nestings",
    "plainer_failures",
    "reordered",
]
