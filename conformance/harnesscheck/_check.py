"""A whole run, as the command and pytest make it: workers, baseline, search and verdicts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harnesscheck import _baseline
from harnesscheck._config import Config
from harnesscheck._errors import UsageError
from harnesscheck._pool import Pool
from harnesscheck._report import Report
from harnesscheck._verify import Settings, Unfinished, verify
from harnesscheck._worker import Source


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
    baseline = _baseline.Baseline() if path is None or fresh else _baseline.load(path)
    settings = replace(settings, known=tuple(entry.saved for entry in baseline.known.values()))
    with Pool(source, config.jobs, config.step_timeout, config.seconds_for_a_part) as pool:
        stale = _baseline.find_stale(baseline, pool, settings)
        try:
            report = verify(pool, source.name, settings, progress)
        except Unfinished as fault:
            if path is not None:
                fault.report = _baseline.applied(baseline, stale, fault.report)
            raise
    if path is None:
        return report
    if write_baseline and not report.interrupted:
        baseline, stale = _baseline.renewed(baseline, stale, report), {}
        _baseline.save(path, baseline)
    return _baseline.applied(baseline, stale, report)
