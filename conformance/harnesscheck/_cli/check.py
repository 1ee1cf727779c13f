"""A whole run, as the command and pytest make it: workers, baseline, search and verdicts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness_spec import Level
from harnesscheck._cli.config import Config
from harnesscheck._core.errors import UsageError
from harnesscheck._isolation.pool import Pool
from harnesscheck._isolation.worker import Source
from harnesscheck._reporting import baseline as baselines
from harnesscheck._verify.report import Report
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import Unfinished, verify


def check(
    source: Source,
    config: Config,
    settings: Settings,
    *,
    write_baseline: bool = False,
    progress: Callable[[str], object] = str,
) -> Report:
    """With `write_baseline`, the file is brought up to date, unless the run is interrupted."""
    path = config.baseline
    if write_baseline and path is None:
        raise UsageError("--write-baseline needs a file: give --baseline FILE")
    fresh = path is None or (write_baseline and not Path(path).exists())
    baseline = baselines.Baseline() if path is None or fresh else baselines.load(path)
    settings = replace(settings, known=tuple(entry.saved for entry in baseline.known.values()))
    with Pool(source, config.jobs, config.step_timeout, config.seconds_for_a_part) as pool:
        stale = baselines.find_stale(baseline, pool, settings)
        try:
            report = verify(pool, source.name, settings, progress)
        except Unfinished as fault:
            if path is not None:
                fault.report = baselines.applied(baseline, stale, fault.report)
            raise
    report = replace(report, fail_on=Level(config.fail_on.upper()))
    if path is None:
        return report
    if write_baseline and not report.interrupted:
        baseline, stale = baselines.renewed(baseline, stale, report), {}
        baselines.save(path, baseline)
    return baselines.applied(baseline, stale, report)
