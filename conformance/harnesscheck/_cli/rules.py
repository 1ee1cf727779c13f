"""`harnesscheck rules`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from harness_spec import PARTS, RULES, VERSION, Rule
from harness_spec._internal import encode
from harnesscheck._core.files import write_json
from harnesscheck._reporting.as_text import wrap
from harnesscheck._verify.settings import find_rule


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a rule to explain, or a part to list")
    parser.add_argument("--json", metavar="FILE", help="write the rules as JSON")


def run(args: Namespace) -> int:
    listing = args.id is None or args.id in PARTS
    rules = [r for r in RULES.values() if args.id in (None, r.part)] or [find_rule(args.id)]
    if args.json:
        write_json(args.json, {"spec": VERSION, "rules": encode(rules)})
    if args.json != "-":
        for rule in rules:
            print(*_describe(rule, in_full=not listing), sep="\n")
    return 0


def _describe(rule: Rule, in_full: bool) -> Iterator[str]:
    needs = f"  [{' or '.join(rule.needs)}]" if rule.needs else ""
    yield f"{rule.id} ({rule.level}){needs}"
    yield from wrap(rule.sentence, "    ")
    if in_full:
        for label in ("why", "fix", "note", "since"):
            yield from wrap(getattr(rule, label), f"    {label:<7}")
