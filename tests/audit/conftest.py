import json
from typing import NamedTuple

import pytest

from harnesscheck._cli import main


class Audited(NamedTuple):
    status: int
    text: str
    report: dict

    @property
    def rules(self):
        return sorted(violation["rule"] for violation in self.report["violations"])

    @property
    def verdict(self):
        return self.status, self.rules, len(self.report["suspects"])


@pytest.fixture
def audit(tmp_path, capsys, monkeypatch):
    """Audits text, bytes, or JSON values that it writes a line each."""
    monkeypatch.chdir(tmp_path)

    def run(content, *flags, path="input"):
        if isinstance(content, list):
            content = "".join(json.dumps(value) + "\n" for value in content)
        if content is not None:
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["audit", path, *flags, "--json", ".report.json"])
        report = json.loads((tmp_path / ".report.json").read_text("utf-8"))
        return Audited(status, "".join(capsys.readouterr()), report)

    return run
