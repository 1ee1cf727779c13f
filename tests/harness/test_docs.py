"""The samples in the pages on the reference and its log run as written."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = sorted((ROOT / "docs/reference").glob("*.md"))
SAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("log.md", *(f"reference/{path.name}" for path in REFERENCE))
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    )
]


@pytest.mark.parametrize("code", SAMPLES)
def test_a_sample_runs_and_its_assertions_hold(code, tmp_path, monkeypatch):
    if "from mcp import" in code:
        pytest.importorskip("mcp")
        shutil.copy(ROOT / "tests/mcp/bank_server.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
