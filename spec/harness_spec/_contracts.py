"""icontract's decorators, kept on under `python -O`.

Put them on synchronous pure functions only: icontract skips its checks on overlapping async
calls and on recursive ones.
"""

from functools import partial

import icontract

require = partial(icontract.require, enabled=True)
ensure = partial(icontract.ensure, enabled=True)


def implies(premise: bool, conclusion: bool) -> bool:
    return not premise or conclusion
