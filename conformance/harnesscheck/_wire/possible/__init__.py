"""Which facts a world can record at all, whatever its target does.

In process the suite's own world records the facts. Over the wire the adapter does, and a slip in
its bookkeeping would pass for a verdict on the target. So a witness follows each scenario, and
objects only to what no target, however faulty, could make an honest world record.
"""

import importlib
from typing import cast

from harnesscheck._part import Offer
from harnesscheck._wire.possible.witness import Impossible, Witness

__all__ = ["Impossible", "witness_for"]


def witness_for(part: str, setup: object, offer: Offer) -> Witness[object, object, object]:
    module = importlib.import_module(f"{__name__}.{part}")
    return cast(Witness[object, object, object], module.WITNESS(setup, offer))
