"""One pytest test for each rule. This is no plugin: who does not import it pays nothing.

from harnesscheck.pytest import rule_tests

test_harness = rule_tests("my_adapter.py:target")
"""

import inspect
import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import pytest

from harness_spec import PARTS
from harnesscheck._cli.check import check
from harnesscheck._cli.config import Config, load_config, located
from harnesscheck._cli.options import source_of
from harnesscheck._core.errors import AdapterError, UsageError, explain
from harnesscheck._core.scenario_file import Saved
from harnesscheck._core.text import printable
from harnesscheck._isolation.pool import Pool
from harnesscheck._reporting.as_text import account, baseline_faults
from harnesscheck._reporting.saved import Files, inline, save_scenarios
from harnesscheck._verify.report import Bearing, Report, bearing
from harnesscheck._verify.verify import absent_part

__all__ = ["rule_tests"]

_BASELINE = "baseline"


def rule_tests(
    target: str | None = None,
    *,
    cmd: str | None = None,
    run: str | None = None,
    resume_run: str | None = None,
    parts: Sequence[str] | None = None,
    rules: Sequence[str] | None = None,
    effort: Literal["quick", "normal", "deep"] | None = None,
    seed: int | None = None,
    strict: bool | None = None,
    spec: str | None = None,
    baseline: str | None = None,
    shards: int | None = None,
    fail_on: Literal["must", "should"] | None = None,
) -> Callable[..., None]:
    """A parametrised test. Give it a name that begins with `test_`.

    The arguments are those of `harnesscheck verify`; what is left out comes from
    `[tool.harnesscheck]`. `shards` cuts each part's search into that many shares, for
    `pytest -n N --dist loadgroup`. By default a deep search has one for each xdist worker.

    Files are looked for beside the test, then in the folders above it. A part is searched once, in
    a watched process, when its first test runs. With a baseline, each part gets one more test, such
    as `dispatch.baseline`. The settings' report files are not written: pytest writes its own.

    Each shard has its own tests, such as `dispatch.key-collapses-2of4`. Workers share nothing, so a
    failure's `file` line holds the scenario itself, to paste and replay. Without `--dist loadgroup`
    the verdicts are the same, but workers repeat each other's searches.
    """
    given = dict(locals())
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
    config = _configured(given, Path(inspect.stack(0)[1].filename).parent)
    if shards is None:
        shards = max(workers, 1) if config.effort == "deep" else 1
    if type(shards) is not int or shards < 1:
        raise UsageError(f"shards must be a whole number above 0, not {shards!r}")
    subject = _Subject(config)
    searches = [_Search(subject, part, n, shards) for part in PARTS for n in range(shards)]
    cases = [
        pytest.param(search, name, id=search.label(name), marks=search.marks if workers else ())
        for search in searches
        for name in search.names()
    ]

    @pytest.mark.parametrize(("_search", "_name"), cases)
    def test(_search: _Search, _name: str) -> None:
        _search.conclude(_name)

    return test


def _configured(given: dict[str, object], here: Path) -> Config:
    """A file is looked for beside the test, then in the folders above, wherever pytest runs."""
    target, baseline = given["target"], given["baseline"]
    if target is not None and not isinstance(target, str):
        raise UsageError(
            'name the target, as in "my_adapter.py:target": it is loaded in a watched process'
        )
    folders = [here, *here.resolve().parents]
    if isinstance(baseline, str):
        found = (folder / baseline for folder in folders if (folder / baseline).is_file())
        given["baseline"] = str(next(found, baseline))
    given["target"] = target and located(target, folders)
    config = load_config(here).updated(given)
    if config.target is None and config.cmd is None and config.run is None:
        raise UsageError("name a target, here or under [tool.harnesscheck] in pyproject.toml")
    return config


class _Subject:
    def __init__(self, config: Config) -> None:
        self.config, self.folder = config, os.getcwd()
        self.source = source_of(Namespace(**vars(config), trace=False))

    @cached_property
    def parts(self) -> frozenset[str] | str:
        """Those asked for that the target has; or why there are none. Skips alone would pass."""
        try:
            with Pool(self.source, 1, self.config.step_timeout) as pool:
                parts = frozenset(filter(self.config.settings.rules_of, pool.offers))
        except (UsageError, AdapterError) as error:
            return explain(error)
        return parts or f"{self.source.name} has none of the parts asked for"


@dataclass
class _Search:
    """One share of one part's search. It is made once, when the first of its tests runs."""

    subject: _Subject
    part: str
    shard: int
    shards: int

    def __repr__(self) -> str:
        return self.label(self.part)

    @property
    def marks(self) -> list[pytest.MarkDecorator]:
        return [pytest.mark.xdist_group(self.label(self.part))]

    def label(self, name: str) -> str:
        return name if self.shards == 1 else f"{name}-{self.shard + 1}of{self.shards}"

    def names(self) -> Iterator[str]:
        config = self.subject.config
        rules = config.settings.rules_of(self.part)
        yield from (rule.id for rule in rules)
        if rules and config.baseline and self.shard == 0:
            yield f"{self.part}.{_BASELINE}"

    def conclude(self, name: str) -> None:
        if isinstance(self._outcome, str):
            pytest.fail(self._outcome, pytrace=False)
        report, files = self._outcome
        if name.endswith(f".{_BASELINE}"):
            if report.baseline_faults:
                pytest.fail("\n".join(baseline_faults(report, False)), pytrace=False)
            return
        (result,) = (result for result in report.rules if result.rule.id == name)
        match bearing(result, report, self.subject.config.strict):
            case Bearing.FAILS | Bearing.UNDECIDED:
                lines = list(account(result, report.parts[0], files))
                if result.counterexample is not None:
                    lines.append(inline(Saved(self.part, result.counterexample.scenario, name)))
                pytest.fail("\n".join(lines), pytrace=False)
            case Bearing.TOLERATED:
                word = "known violation" if result.known else "violated SHOULD"
                pytest.xfail(printable(f"{word}: {result.known or result.reason}"))
            case Bearing.SKIPPED:
                pytest.skip(printable(f"{result.verdict}: {result.reason}"))

    @cached_property
    def _outcome(self) -> tuple[Report, Files] | str:
        """An error is kept as well, so that a broken adapter is not tried once for each rule."""
        with chdir(self.subject.folder):  # an autouse fixture may have moved elsewhere
            try:
                return self._made()
            except (UsageError, AdapterError) as error:
                return explain(error)

    def _made(self) -> tuple[Report, Files] | str:
        config, source = self.subject.config, self.subject.source
        if isinstance(self.subject.parts, str):
            return self.subject.parts
        rules = tuple(rule.id for rule in config.settings.rules_of(self.part))
        settings = replace(
            config.settings, parts=(self.part,), rules=rules, shard=(self.shard, self.shards)
        )
        if self.part not in self.subject.parts and not config.baseline:
            absent = (absent_part(self.part, settings.rules_of(self.part)),)
            report = Report(source.name, config.spec, config.seed, config.effort, absent)
        else:
            report = check(source, config, settings)
        if report.interrupted:
            raise KeyboardInterrupt
        folder = Path(config.out, "" if self.shards == 1 else f"shard-{self.shard + 1}")
        try:
            return report, save_scenarios(report, folder, source.words)
        except UsageError:  # a read-only checkout; the failure text holds the scenario anyway
            return report, Files({}, source.words)
