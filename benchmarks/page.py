"""The generated parts of docs/benchmarks.md. Run it to rewrite the table of depths."""

import os
import platform
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.measure import Figures
from benchmarks.rows import Row

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
_SCALES = {"µs": 1e6, "ms": 1e3, "s": 1, "MB": 1e-6}


def amounts(row: Row, figures: Figures) -> tuple[str, str]:
    def amount(figure: float) -> str:
        scaled = figure * _SCALES[row.unit]
        return f"{scaled:,.{0 if scaled >= 100 else 1 if scaled >= 10 else 2}f} {row.unit}"

    return amount(figures.ours), amount(figures.baseline)


def verdict(row: Row, figures: Figures) -> str:
    return "met" if figures.ratio <= row.target else "missed"


def with_row(page: str, row: Row, figures: Figures) -> str:
    ours, baseline = amounts(row, figures)
    cells = (
        f"`{row.name}`",
        f"{row.ours}: {ours}",
        f"{row.against}: {baseline}" + (f" ({figures.note})" if figures.note else ""),
        f"**{figures.ratio:.2f}×**",
        f"{row.target:g}×, {verdict(row, figures)}",
    )
    return _replaced(page, rf"^\| `{row.name}` \|.*$", _line(cells))


def with_section(page: str, name: str, text: str) -> str:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    return _replaced(page, f"(?s){start}.*?{end}", f"{start}\n{text}\n{end}")


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return (
        f"Measured on {named[1] if named else platform.processor()} ({os.cpu_count()} cores), "
        f"{platform.system()}, {platform.python_implementation()} {platform.python_version()}."
    )


def depths() -> str:
    from harness_spec import FEATURES, PARTS
    from harnesscheck._core.part import Offer, load_part

    lines = ["| part | `quick` | `normal` | `deep` |", "|---|---|---|---|"]
    for part in PARTS:
        offer = Offer(frozenset(FEATURES[part]))
        plans = (load_part(part).plan(effort, offer) for effort in ("quick", "normal", "deep"))
        cells = (f"depth {plan.depth}, then {plan.walks + plan.examples:,}" for plan in plans)
        lines.append(_line((part, *cells)))
    return "\n".join(lines)


def edit(change: Callable[..., str], *arguments: object) -> None:
    PAGE.write_text(change(PAGE.read_text("utf-8"), *arguments), "utf-8")


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _replaced(page: str, pattern: str, text: str) -> str:
    changed, count = re.subn(pattern, lambda _: text, page, flags=re.MULTILINE)
    if count != 1:
        raise ValueError(f"{PAGE.name} has {count} places for {text[:30]!r}, and needs one")
    return changed


if __name__ == "__main__":
    edit(with_section, "depths", depths())
