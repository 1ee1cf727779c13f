"""The exclusions, and the counts with and without them."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

VIOLATION, INCONCLUSIVE, BROKEN, HANG = DEATHS = "violation", "inconclusive", "exit 2", "hang"
SURVIVED, SUITE_CRASHED = "survived", "suite crashed"
EXCUSES = ("equivalent", "wording", "validation", "reference only", "left free")
_TO_DIE = 95  # per cent


def exclusions(text: str) -> dict[tuple[str, str], str]:
    """The kind of each excluded mutant's reason, by its place and change."""
    data, found = tomllib.loads(text.removeprefix("\N{BYTE ORDER MARK}")), {}
    if data.get("format") != 1:
        raise ValueError("it must have `format = 1`")
    for group in data.get("group", ()):
        if group.get("kind") not in EXCUSES or not group.get("reason", "").strip():
            raise ValueError(f"each group needs a reason, and a kind: {', '.join(EXCUSES)}")
        for place, changes in group.get("mutants", {}).items():
            if not isinstance(changes, list):
                raise ValueError(f"{place} must be quoted, and have a list of changes")
            for change in changes:
                if (place, change) in found:
                    raise ValueError(f"{place} {change} is listed twice")
                found[place, change] = group["kind"]
    return found


@dataclass
class Score:
    name: str
    fates: Counter[str] = field(default_factory=Counter)  # a death, an excuse or "unexplained"
    dropped_calls: Counter[str] = field(default_factory=Counter)  # those that mutmut did not make
    excluded_deaths: int = 0

    def add(self, by_mutmut: bool, fate: str, excuse: str | None) -> None:
        """A crash of the suite is no death. An exclusion takes a mutant out, dead or alive."""
        self.excluded_deaths += bool(excuse) and fate in DEATHS
        counted = excuse or (fate if fate in DEATHS else "unexplained")
        self.fates[counted] += 1
        self.dropped_calls[counted] += not by_mutmut

    @property
    def total(self) -> int:
        return self.fates.total()

    @property
    def dead(self) -> int:
        return sum(self.fates[kind] for kind in DEATHS)

    @property
    def in_scope(self) -> int:
        return self.dead + self.fates["unexplained"]

    @property
    def passes(self) -> bool:
        return 100 * self.dead >= _TO_DIE * self.in_scope

    def column(self) -> dict[str, object]:
        broken = self.fates[BROKEN]
        return {
            "mutants": self.total,
            "of them, dropped calls": self.dropped_calls.total(),
            **{f"died: {kind}": self.fates[kind] for kind in DEATHS},
            **{f"excluded: {kind}": self.fates[kind] for kind in EXCUSES},
            "survived, unexplained": self.fates["unexplained"],
            "raw": _share(self.dead + self.excluded_deaths, self.total),
            "adjusted": _share(self.dead, self.in_scope),
            "adjusted, without exit 2": _share(self.dead - broken, self.in_scope - broken),
        }


def table(scores: Sequence[Score]) -> str:
    whole = Score("all")
    for score in scores:
        whole.fates += score.fates
        whole.dropped_calls += score.dropped_calls
        whole.excluded_deaths += score.excluded_deaths
    columns = {score.name: score.column() for score in (*scores, whole)}
    rows = [["", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[row, *(str(column[row]) for column in columns.values())] for row in columns["all"]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _share(some: int, of: int) -> str:
    # Rounded down, so that 100% means that none survived.
    return f"{some}/{of} ({1000 * some // of / 10}%)" if of else "0/0"
