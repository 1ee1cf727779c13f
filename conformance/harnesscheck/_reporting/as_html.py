"""The report as one web page, which loads nothing and runs only its own script."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

from harness_spec import Level
from harnesscheck._core.origins import Place
from harnesscheck._reporting import wording
from harnesscheck._reporting.chart import chart
from harnesscheck._reporting.markup import Markup, tag
from harnesscheck._reporting.saved import Files, lost_name
from harnesscheck._reporting.violations import ViolationGroup, fix_of, harms
from harnesscheck._verify.report import PartReport, Report, RuleReport, Verdict, exit_status

_ORDER = (Verdict.VIOLATED, Verdict.INCONCLUSIVE, Verdict.HOLDS, Verdict.UNSUPPORTED)
_TONES = {0: Verdict.HOLDS, 1: Verdict.VIOLATED}


def as_html(report: Report, files: Files, strict: bool) -> str:
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = (
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"harnesscheck: {report.target}"),
        tag("style", _asset("page.css")),
    )
    results = [result for part in report.offered for result in part.rules]
    results.sort(key=lambda r: (_ORDER.index(r.verdict), bool(r.known), r.rule.level != Level.MUST))
    groups = {
        rule.id: violation for violation in wording.violations(report) for rule in violation.rules
    }
    body = (
        tag("header", _glance(report, strict)),
        _troubles(report, files),
        _filter(Counter(result.verdict for result in results)),
        tag("main", (_rule(result, files, groups) for result in results)),
        tag("p.quiet", "No rule matches.", id="none", hidden=""),
        tag("script", script),
    )
    return f"<!doctype html>\n{tag('html', tag('head', head), tag('body', body), lang='en')}\n"


def _asset(name: str) -> Markup:
    return Markup(resources.files("harnesscheck._reporting").joinpath(name).read_text("utf-8"))


def _glance(report: Report, strict: bool) -> Iterator[Markup]:
    tone = _TONES.get(exit_status(report, strict), Verdict.INCONCLUSIVE)
    settings = wording.settings(report)
    yield tag("p.quiet", "harnesscheck verify ", tag("code", report.target), f" · {settings}")
    yield tag(f"h1.{tone}", wording.conclusion(report, strict))
    if found := harms(wording.violations(report)):
        yield tag("ul.harms", (tag("li", harm) for harm in found))
    yield tag("div.parts", (_part(part, report.spec) for part in report.offered))
    yield from (tag("p.quiet", f"Not judged: {gap}.") for gap in wording.gaps(report))
    yield from (tag("p", f"Warning: {warning}.") for warning in wording.warnings(report))


def _part(part: PartReport, spec: str) -> Markup:
    squares = (
        tag(f"a.{r.verdict}", href=f"#{r.rule.id}", title=f"{r.rule.id}: {r.verdict}")
        for r in sorted(part.rules, key=lambda r: _ORDER.index(r.verdict))
    )
    return tag(
        "section.card",
        tag("h2", f"{part.name}: {wording.standing(part, spec)}"),
        tag("div.squares", squares),
        tag("p", wording.counts(part)),
        tag("p.quiet", wording.search(part)),
        tag("p.quiet", f"features: {wording.features(part)}"),
        _unreached(part),
    )


def _unreached(part: PartReport) -> Markup:
    if not part.unreached:
        return Markup()
    return tag("details.lines", tag("summary", wording.unreached(part)), _places(part.unreached))


def _places(places: Sequence[Place]) -> Markup:
    return tag("ul.places", (tag("li", tag("code", str(place))) for place in places))


def _troubles(report: Report, files: Files) -> Iterator[Markup]:
    if report.baseline_faults:
        faults = tag("ul", (tag("li", fault) for fault in report.baseline_faults))
        advice = tag("p.quiet", wording.MEND_BASELINE)
        yield tag("section.card.trouble.violated", tag("h2", "The baseline"), faults, advice)
    for part in report.offered:
        for number, lost in enumerate(part.lost, 1):
            yield tag(
                "section.card.trouble.inconclusive",
                tag("h2", f"Not judged: a scenario of the {part.name} part"),
                (tag("p", line) for line in lost.reason.split("\n")),
                tag("dl", _replay(files.replay(lost_name(part.name, number)))),
            )


def _filter(counts: Counter[Verdict]) -> Markup:
    boxes = (
        tag(f"label.{v}", tag("input", type="checkbox", value=v, checked=""), f"{v} ({counts[v]})")
        for v in _ORDER
        if counts[v]
    )
    hint = "Filter by rule, level or word"
    return tag("nav", tag("input", type="search", placeholder=hint, aria_label=hint), boxes)


def _rule(result: RuleReport, files: Files, groups: Mapping[str, ViolationGroup]) -> Markup:
    rule, found = result.rule, result.counterexample
    first = groups[rule.id].rules[0] if rule.id in groups else rule
    repeats = first is not rule
    note = f"in the same scenario as {first.id}" if repeats else "" if found else result.reason
    summary = tag(
        "summary",
        tag("span.verdict", result.verdict),
        tag("code", rule.id),
        tag("span.quiet", f"{rule.level}, known" if result.known else rule.level),
        tag("span.quiet.reason", note),
    )
    shown = {"open": ""} if found and not result.known and not repeats else {}
    return tag(
        f"details.card.{result.verdict}",
        summary,
        tag("div.body", _details(result, files)),
        id=rule.id,
        data_verdict=result.verdict,
        **shown,
    )


def _details(result: RuleReport, files: Files) -> Iterator[Markup]:
    rule, found = result.rule, result.counterexample
    yield tag("p", _prose(rule.sentence))
    terms = [_term("known", result.known)] if result.known else []
    terms.append(_term("why", _prose(rule.why)))
    if found is None:
        terms.append(_term("exercised", f"{result.exercised:,} times"))
    else:
        if found.timeline.premise:
            yield tag("p.quiet", f"with {found.timeline.premise}")
        yield from chart(found)
        terms += [_term("from", _places(found.origin))] if found.origin else []
        terms += [_term("fix", _prose(fix_of(found.finding))), _replay(files.replay(rule.id))]
    yield tag("dl", terms)


def _replay(command: str | None) -> Markup:
    return _term("replay", tag("code.command", command)) if command else Markup()


def _term(name: str, text: str) -> Markup:
    return Markup(tag("dt", name) + tag("dd", text))


def _prose(text: str) -> Markup:
    """A rule's own words, in which backticks mark code."""
    return tag("span", (tag("code", s) if i % 2 else s for i, s in enumerate(text.split("`"))))
