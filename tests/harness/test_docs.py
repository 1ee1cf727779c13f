"""The samples in the pages on the dispatcher, the harness and the log run as written."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("reference/dispatch.md", "reference/harness.md", "reference/keys.md", "log.md")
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
