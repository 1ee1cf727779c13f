"""Writes docs/rules.md from the catalogue, the judges' source and the claims."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from harness_spec import FEATURES, PARTS, RULES, VERSION, Rule
from harness_spec._catalogue import TERMS
from harness_spec._judges.blame import EXEMPT
from harnesscheck._core.theorem import Theorem
from harnesscheck._prove.claims import STATED, THEOREMS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "rules.md"
_SPEC = ROOT / "spec" / "harness_spec"

_LINKS = ", ".join(f"[{part}](#{part})" for part in PARTS)
_INVARIANTS = ", ".join(
    f"[{rule.id}](#{rule.id.replace('.', '')})" for rule in RULES.values() if rule.invariant
)
_OPENING = f"""\
# The rules

<!-- Generated from spec/ by `make docs`. -->

Spec version {VERSION}: {len(RULES)} rules in five parts: {_LINKS}.
`harnesscheck rules ID` prints one. Rule ids are permanent.

- **MUST** is the contract itself. **SHOULD** is what production harnesses also need.
- An **invariant** is a MUST about harm in the world. A short monitor of its own judges it from what
  the handlers and the model saw, and nothing else that went on in the scenario excuses it:
  {_INVARIANTS}.
- A rule that names a feature is judged only where the target declares it.
- A judge allows everything that a rule's sentence allows. Message texts, exact delays, the order of
  queued calls and extra events are the implementation's own. Where several refusals apply, any is
  legal unless a rule orders them.
- A cancel, a restart or a crashing hook excuses nothing: a rule that fails after one is violated.
  The few exceptions are listed with their rules, as "Not judged".

There are three budgets: the dispatcher's *call budget*, the gates' *token budget* and the loop's
*session budget*. A *turn* is one step of the loop; asking the model is a *model request*.
"""


def page() -> str:
    return "\n".join([_OPENING, *(block for part in PARTS for block in _part(part))])


def _part(part: str) -> Iterator[str]:
    yield f"## {part}\n\n{TERMS[part].strip()}\n"
    if FEATURES[part]:
        rows = (f"| `{name}` | {meaning} |\n" for name, meaning in FEATURES[part].items())
        yield "| feature | declare it if |\n|---|---|\n" + "".join(rows)
    yield from (_rule(rule) for rule in RULES.values() if rule.part == part)


def _rule(rule: Rule) -> str:
    needs = ", with " + " or ".join(f"`{name}`" for name in rule.needs) if rule.needs else ""
    details = {
        "If broken": f"{rule.harm}.",
        "Why": rule.why,
        "Usual fix": rule.fix,
        "Note": rule.note,
        "Not judged": ", ".join(
            f"where [{situation}](#{situation.replace('.', '')}) is broken instead"
            for situation, rules in EXEMPT.items()
            if rule.id in rules
        ),
        "Judged in": _links(judged_in(rule.part)[rule.id]),
        "Proved of the reference's step": _theorems(t for t in THEOREMS if rule.id in t.rules),
        "Proved in part": _theorems(t for t in THEOREMS if rule.id in t.bears_on),
        "Lemmas": _links(_lemmas_in(rule)),
    }
    bullets = "".join(f"- {label}: {text}\n" for label, text in details.items() if text)
    standing = f"**{rule.level}**{', an invariant' * rule.invariant}{needs}, since {rule.since}."
    return f"### {rule.id}\n\n{standing} {rule.sentence}\n\n{bullets}"


@cache
def judged_in(part: str) -> Mapping[str, Mapping[Path, Sequence[str]]]:
    """For each rule's id, the files that name it as `rules.NAME`, and the definitions that do."""
    constants = vars(import_module(f"harness_spec.{part}._rules"))
    found: dict[str, dict[Path, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in sorted([*(_SPEC / part).glob("*.py"), *(_SPEC / "_judges" / part).glob("*.py")]):
        for name, definition in _definitions(ast.parse(path.read_text(encoding="utf-8")).body):
            for node in ast.walk(definition):
                match node:
                    case ast.Attribute(ast.Name("rules"), constant):
                        if isinstance(rule := constants.get(constant), Rule):
                            found[rule.id][path].append(name)
    return found


def _definitions(body: Sequence[ast.stmt], owner: str = "") -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        match node:
            case ast.ClassDef():
                yield from _definitions(node.body, node.name)
            case ast.FunctionDef(name):
                yield f"{owner}.{name}" if owner else name, node
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                yield owner or name, node


def _theorems(theorems: Iterable[Theorem]) -> str:
    return ", ".join(f"[{each.name}](proofs.md#{each.name})" for each in theorems)


def _lemmas_in(rule: Rule) -> Mapping[Path, Sequence[str]]:
    found: dict[Path, list[str]] = defaultdict(list)
    for claim in STATED:
        if rule.id in claim.rules:
            found[Path(inspect.getfile(claim.holds)).resolve()].append(claim.name)
    return found


def _links(places: Mapping[Path, Sequence[str]]) -> str:
    """No line numbers: they would make the page stale after every edit."""
    return "; ".join(
        f"[{path.name}](../{path.relative_to(ROOT).as_posix()}) "
        + ", ".join(f"`{name}`" for name in dict.fromkeys(names))
        for path, names in places.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
