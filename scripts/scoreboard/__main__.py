"""Verifies the scoreboard's rows, confirms their findings, and writes docs/scoreboard.md and the
README's table. A program is added in rows.py and under programs/, a profile in profiles.py."""

import argparse
import asyncio
import os
import sys
from dataclasses import replace

from scripts.confirm.programs import faults
from scripts.confirm.programs.program import Program
from scripts.scoreboard import environments, findings, page, results
from scripts.scoreboard.profiles import PROFILES, Profile
from scripts.scoreboard.results import Result
from scripts.scoreboard.rows import ROWS, Row, as_toml, settings


def judge_program(row: Row, effort: str) -> Result:
    file = environments.build(row.program) / f"{row.name.replace(':', '-')}.toml"
    file.write_text(as_toml(settings(row)), encoding="utf-8")
    env = {**os.environ, "PATH": environments.search_path(row.program)}
    report = results.verify(row.name, [str(file), *row.only], effort, env)
    return results.of_report(report, environments.versions(row.program, row.packages))


def judge_profile(profile: Profile, effort: str) -> Result:
    report = results.verify(profile.key, profile.target, effort, os.environ)
    return results.of_report(report, profile.versions())


def confirmed(row: Row) -> list[str]:
    """Each finding is tried with only the options that it names, so "as it comes" is just that."""
    folder, path = environments.build(row.program), environments.search_path(row.program)
    seen = []
    for finding in findings.about_programs():
        if row.name in finding.rows:
            options = tuple(o for o in row.options if o in (*finding.needs, "stream"))
            program = Program(settings(replace(row, options=options)), folder, path)
            if asyncio.run(getattr(faults, finding.confirmed_by)(program)):
                seen.append(finding.confirmed_by)
    return seen


def main() -> None:
    programs, profiles = {row.name: row for row in ROWS}, {p.key: p for p in PROFILES}
    parser = argparse.ArgumentParser(prog="python -m scripts.scoreboard", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"only these: {', '.join([*programs, *profiles])}")
    parser.add_argument("--effort", choices=["quick", "normal", "deep"], default="quick")
    skip = parser.add_mutually_exclusive_group()
    skip.add_argument("--confirm", action="store_true", help="keep the verdicts; confirm again")
    skip.add_argument("--page", action="store_true", help="run nothing; use results.json")
    given = parser.parse_args()
    if unknown := [name for name in given.rows if name not in programs | profiles]:
        parser.error(f"no such row: {', '.join(unknown)}")
    for name in [] if given.page else given.rows or [*programs, *profiles]:
        print(name, file=sys.stderr)
        if name in programs:
            if not given.confirm:
                results.save(name, judge_program(programs[name], given.effort))
            seen = confirmed(programs[name])
            results.save(name, replace(results.load()[name], confirmed=seen))
        elif not given.confirm:
            results.save(name, judge_profile(profiles[name], given.effort))
    if problems := page.problems(results.load()):
        sys.exit("\n".join(problems))
    for path, text in page.files(results.load()).items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
