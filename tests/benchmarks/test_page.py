import re

import pytest

from benchmarks import page
from benchmarks.measure import Figures, medians
from benchmarks.rows import FURTHER_ROWS, ROWS

TEXT = page.PAGE.read_text("utf-8")


def test_the_page_states_the_depths_of_the_parts_plans():
    assert page.depths() in TEXT, "run `make docs`"


@pytest.mark.parametrize("row", [*ROWS, *FURTHER_ROWS], ids=lambda row: row.name)
def test_each_row_stands_once_with_its_target_and_a_verdict_that_fits_its_ratio(row):
    if re.search(rf"^\| `{row.name}` \|.*\| not measured \| {row.target:g}× \|$", TEXT, re.M):
        pytest.skip("the page says that this row has no figure yet")
    cells = rf"^\| `{row.name}` \|.*\*\*([\d.]+)×\*\* \| {row.target:g}×, (met|missed) \|$"
    ((ratio, verdict),) = re.findall(cells, TEXT, re.MULTILINE)
    assert float(ratio) <= row.target if verdict == "met" else float(ratio) >= row.target


def test_a_new_figure_replaces_its_own_line_and_no_other():
    changed = page.with_row(TEXT, ROWS[0], Figures(70e-6, 100e-6)).splitlines()
    (line,) = (new for old, new in zip(TEXT.splitlines(), changed, strict=True) if old != new)
    assert line.startswith("| `dispatch` |")
    assert line.endswith("stamina: 100 µs | **0.70×** | 0.5×, missed |")


def test_a_page_that_has_lost_a_row_is_refused():
    with pytest.raises(ValueError, match="0 places"):
        page.with_row("# Benchmarks\n", ROWS[0], Figures(1, 2))


def test_sides_take_turns_and_each_keeps_its_own_median():
    order = []

    def side(name, figures):
        return lambda repeat: order.append(name) or figures[repeat]

    assert medians(3, side("a", [9, 1, 2]), side("b", [10, 30, 20])) == [2, 20]
    assert order == ["a", "b", "b", "a", "a", "b"]
