"""Writes docs/rules.md from the catalogue."""

from collections.abc import Iterator
from pathlib import Path

from harness_spec import FEATURES, PARTS, RULES, VERSION, Rule
from harness_spec._catalogue import TERMS

PAGE = Path(__file__).parent.parent / "docs" / "rules.md"

_LINKS = ", ".join(f"[{part}](#{part})" for part in PARTS)
_OPENING = f"""\
# The rules

<!-- Generated from spec/ by `make docs`. -->

Spec version {VERSION}: {len(RULES)} rules in five parts: {_LINKS}.
`harnesscheck rules ID` prints one. Rule ids are permanent.

- **MUST** is the contract itself. **SHOULD** is what production harnesses also need.
- A rule that names a feature is judged only where the target declares it.
- A judge allows everything that a rule's sentence allows. Message texts, exact delays, the order of
  queued calls and extra events are the implementation's own. Where several refusals apply, any is
  legal unless a rule orders them.
- A fault that shows only in a situation that a SHOULD describes (a cancel, a stubborn handler, a
  crashing hook, an unusual id) is reported under that SHOULD, not under a MUST.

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
    details = {"Why": rule.why, "Usual fix": rule.fix, "Note": rule.note}
    bullets = "".join(f"- {label}: {text}\n" for label, text in details.items() if text)
    standing = f"**{rule.level}**{needs}, since {rule.since}."
    return f"### {rule.id}\n\n{standing} {rule.sentence}\n\n{bullets}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
