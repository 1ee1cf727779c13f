"""The theorems about a call: each is about harness_spec/dispatch/_step.py, in a world of its own.

A world plays the shell and all that is around it. It may feed the step any event at any time,
except where its `enabled` says otherwise: those exceptions are what is assumed of the shell.
"""

from harnesscheck.dispatch._theorems.keys import A_KEY_COMMITS_ONCE, A_STORED_KEY_COMMITS_ONCE
from harnesscheck.dispatch._theorems.limits import CONTRACT_HOLDS, SLOTS_HOLD, TOKENS_HOLD
from harnesscheck.dispatch._theorems.log import (
    A_CALL_COMMITS_ONCE,
    A_RESULT_IS_NEVER_LOST,
    ATTEMPTS_HOLD,
    NO_ATTEMPT_WITHOUT_CONSENT,
    REFUSALS_STAY_OUT_OF_THE_LEDGER,
)

THEOREMS = (
    A_CALL_COMMITS_ONCE,
    A_KEY_COMMITS_ONCE,
    A_STORED_KEY_COMMITS_ONCE,
    NO_ATTEMPT_WITHOUT_CONSENT,
    REFUSALS_STAY_OUT_OF_THE_LEDGER,
    A_RESULT_IS_NEVER_LOST,
    ATTEMPTS_HOLD,
    SLOTS_HOLD,
    TOKENS_HOLD,
    CONTRACT_HOLDS,
)

# What feeds the step and carries out its effects, under harness_impl/. It is tested, not proved.
SHELL = (
    "dispatch/_dispatcher.py",
    "dispatch/_execution.py",
    "dispatch/_keys.py",
    "dispatch/_slots.py",
    "dispatch/_timer.py",
    "_harness/_call.py",
    "_harness/_calls.py",
    "_harness/_restore.py",
)
STORE_SHELL = tuple(
    f"dispatch/_store/_{name}.py"
    for name in ("row", "commits", "table", "database", "sqlite", "postgres")
)
