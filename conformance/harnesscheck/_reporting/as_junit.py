"""The report as JUnit XML: a suite for each part that the target has, a case for each rule.

It has a failure or an error exactly when the exit status is not 0.
"""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harnesscheck._core.text import printable
from harnesscheck._reporting import wording
from harnesscheck._reporting.as_text import account
from harnesscheck._reporting.saved import Files
from harnesscheck._verify.report import Bearing, PartReport, Report, bearing

_TAGS = {
    Bearing.FAILS: "failure",
    Bearing.UNDECIDED: "error",
    Bearing.TOLERATED: "skipped",
    Bearing.SKIPPED: "skipped",
}


def as_junit(report: Report, files: Files, strict: bool) -> str:
    root = Element("testsuites", name="harnesscheck")
    for part in report.offered:
        root.append(_suite(part.name, _rules(part, report, files, strict), report, part))
    if troubles := list(_troubles(report)):
        root.append(_suite("run", troubles, report))
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _rules(part: PartReport, report: Report, files: Files, strict: bool) -> Iterator[Element]:
    for result in part.rules:
        case = _case(part.name, result.rule.id)
        if tag := _TAGS.get(bearing(result, report, strict)):
            word = "known violation" if result.known else f"{result.verdict} {result.rule.level}"
            message = printable(f"{word}: {result.known or result.reason}")
            note = SubElement(case, tag, message=message)
            note.text = "\n".join(account(result, part, files))
        yield case


def _troubles(report: Report) -> Iterator[Element]:
    troubles = [
        (f"baseline-{number}", "failure", f"{fault}; {wording.MEND_BASELINE}")
        for number, fault in enumerate(report.baseline_faults or (), 1)
    ]
    if report.interrupted:
        troubles.append(("interrupted", "error", wording.INTERRUPTED))
    elif not report.judged_anything:
        troubles.append(("nothing-judged", "error", wording.NOTHING_JUDGED))
    for name, tag, message in troubles:
        case = _case("run", name)
        SubElement(case, tag, message=printable(message)).text = printable(message)
        yield case


def _case(suite: str, name: str) -> Element:
    return Element("testcase", classname=f"harnesscheck.{suite}", name=name, time="0")


def _suite(
    name: str, cases: Iterable[Element], report: Report, part: PartReport | None = None
) -> Element:
    suite = Element("testsuite", name=f"harnesscheck.{name}")
    facts = {"target": report.target, "spec": report.spec, "seed": report.seed}
    if part is not None:
        facts |= {"features": wording.features(part), "search": wording.search(part)}
        facts["not_judged"] = "; ".join(wording.gaps(report))
    properties = SubElement(suite, "properties")
    for key, value in facts.items():
        SubElement(properties, "property", name=key, value=printable(str(value)))
    suite.extend(cases)
    _count(suite)
    suite.set("skipped", str(len(suite.findall(".//skipped"))))
    return suite


def _count(element: Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(name, str(len(element.findall(f".//{tag}"))))
    element.set("time", "0")  # some readers need it; equal runs give equal files
