"""The five text metrics. Each gives a score from 0 to 1 for an answer and one target."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from harness_impl.task._tokens import spaced, terms, words
from harness_spec.task import Metric

if TYPE_CHECKING:
    from sacrebleu.metrics.bleu import BLEU

_LIBRARIES = {Metric.BLEU_4: "sacrebleu", Metric.ROUGE_L: "rapidfuzz"}


def missing_library(metric: Metric) -> str | None:
    library = _LIBRARIES.get(metric)
    return library if library and find_spec(library) is None else None


def text_score(metric: Metric, answer: str, target: str) -> float:
    # Said first, since texts without a single token (emoji, say) overlap in nothing.
    if answer.strip() == target.strip():
        return 1.0
    return _PARTIAL_CREDIT[metric](answer, target) if metric in _PARTIAL_CREDIT else 0.0


def _f1(answer: str, target: str) -> float:
    given, wanted = Counter(terms(answer)), Counter(terms(target))
    return _f_measure((given & wanted).total(), given.total(), wanted.total())


def _rouge_l(answer: str, target: str) -> float:
    from rapidfuzz.distance import LCSseq

    given, wanted = words(answer), words(target)
    return _f_measure(LCSseq.similarity(given, wanted), len(given), len(wanted))


def _f_measure(shared: int, given: int, wanted: int) -> float:
    return 2 * shared / (given + wanted) if shared else 0.0


def _bleu_4(answer: str, target: str) -> float:
    percent = _bleu().sentence_score(spaced(answer), [spaced(target)]).score
    return min(percent / 100, 1.0)  # a perfect match comes out a rounding error over 100


@cache
def _bleu() -> "BLEU":
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(effective_order=True)  # the settings of `sacrebleu.sentence_bleu`


_PARTIAL_CREDIT: Mapping[Metric, Callable[[str, str], float]] = {
    Metric.F1: _f1,
    Metric.BLEU_4: _bleu_4,
    Metric.ROUGE_L: _rouge_l,
}
