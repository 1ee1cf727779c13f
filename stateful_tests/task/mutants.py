"""Task readers, renderers and post-processors with one defect each."""

import json
import random
import re
from dataclasses import replace

from harness_impl.task import post_process, render
from harness_spec.task import Fault, faults
from harness_spec.task._line import parse
from harness_spec.task._values import OPTIONAL, REQUIRED
from harnesscheck import Target
from harnesscheck.task import Reading
from harnesscheck.task._reference import adapter, read
from stateful_tests.mutant import Mutant


def target(**functions):
    return Target(task=lambda: replace(adapter(), **functions))


def strictly(line):
    return parse(line.decode(errors="surrogateescape"))


def reader(load=strictly, mend=lambda record: record, check=faults, unique=True):
    """A plain reader, with a place for each defect."""

    def read_file(data):
        accepted, bad_lines, taken = [], [], []
        for number, line in enumerate(data.split(b"\n")[:-1], 1):
            record = load(line)
            if (
                isinstance(record, Fault)
                or check(record := mend(record))
                or record["task_id"] in taken
            ):
                bad_lines.append(number)
            else:
                accepted.append(record)
                taken += [record["task_id"]] * unique
        return Reading(accepted=accepted, bad_lines=bad_lines)

    return target(read=read_file)


def overlooking(text):
    return reader(check=lambda r: [f for f in faults(r) if text not in f"{f.rule.id} {f.message}"])


def editing(field, edit):
    def mend(record):
        value = record.get(field)
        return {**record, field: edit(value)} if isinstance(value, str) else record

    return reader(mend=mend)


def strip_unknown(record):
    return {name: value for name, value in record.items() if name in REQUIRED + OPTIONAL}


def sort_targets(data):
    reading = read(data)
    return replace(
        reading, accepted=[{**t, "targets": sorted(t["targets"])} for t in reading.accepted]
    )


def plain_ids_only(record):
    return faults(record) or not re.fullmatch(r"[A-Za-z0-9_-]+", record["task_id"])


def lax_json(line):
    record = strictly(line)
    lax = isinstance(record, Fault) and record.rule.id == "task.strict-json"
    return json.loads(line) if lax else record


def stop_at_first_bad_line(data):
    first = min(read(data).bad_lines, default=None)
    return read(b"".join(line + b"\n" for line in data.split(b"\n")[:-1][:first]))


def count_from_zero(data):
    reading = read(data)
    return replace(reading, bad_lines=[number - 1 for number in reading.bad_lines])


def raise_on_any_fault(data):
    if read(data).bad_lines:
        raise ValueError("bad task file")
    return read(data)


def with_examples(arrange):
    def render_task(task):
        return render({**task, "few_shot_examples": arrange(task.get("few_shot_examples", []))})

    return target(render=render_task)


def keeps_earlier_examples():
    pool = []

    def render_task(task):
        pool.extend(task.get("few_shot_examples", []))
        return render({**task, "few_shot_examples": pool})

    return replace(adapter(), render=render_task)


def processing(name, function):
    return target(
        post_process=lambda rule, text: function(text) if rule == name else post_process(rule, text)
    )


def letter(text):
    return post_process("extract_letter", text)


def found(pattern, text, otherwise=""):
    match = re.search(pattern, text, re.DOTALL)
    return match[1] if match else otherwise


def last_letter(text):
    return letter(text[::-1])


MUTANTS = [
    Mutant(
        "sorts_the_targets",
        "task.valid-accepted",
        target(read=sort_targets),
        ("task.field-values",),
    ),
    Mutant(
        "splits_lines_at_u2028",
        "task.valid-accepted",
        target(read=lambda data: read(data.replace("\u2028".encode(), b"\n"))),
        ("task.field-values",),
    ),
    Mutant(
        "defaults_post_process",
        "task.required-fields",
        reader(mend=lambda r: {"post_process": "none", **r}),
    ),
    Mutant("strips_unknown_fields", "task.unknown-field-rejected", reader(mend=strip_unknown)),
    Mutant("folds_metric_case", "task.metric-vocabulary", editing("metric_name", str.lower)),
    Mutant(
        "takes_any_metric_for_mcq", "task.category-metric", overlooking("task.category-metric mcq")
    ),
    Mutant("allows_nine_examples", "task.field-values", overlooking("9 examples")),
    Mutant("takes_a_letter_with_a_line_feed", "task.field-values", overlooking('"A\\n" is not')),
    Mutant("refuses_a_slash_in_an_id", "task.field-values", reader(check=plain_ids_only)),
    Mutant("keeps_repeated_ids", "task.unique-ids", reader(unique=False)),
    Mutant(
        "stops_at_the_first_bad_line", "task.bad-line-isolated", target(read=stop_at_first_bad_line)
    ),
    Mutant("numbers_lines_from_zero", "task.bad-line-isolated", target(read=count_from_zero)),
    Mutant("raises_on_any_fault", "task.bad-line-isolated", target(read=raise_on_any_fault)),
    Mutant(
        "replaces_bad_bytes",
        "task.bad-line-isolated",
        reader(load=lambda line: parse(line.decode(errors="replace"))),
    ),
    Mutant("parses_json_laxly", "task.strict-json", reader(load=lax_json)),
    Mutant(
        "shuffles_examples",
        "task.few-shot-from-record",
        with_examples(lambda shots: random.sample(shots, len(shots))),
    ),
    Mutant(
        "keeps_five_examples", "task.few-shot-from-record", with_examples(lambda shots: shots[:5])
    ),
    Mutant(
        "keeps_earlier_examples",
        "task.few-shot-from-record",
        Target(task=keeps_earlier_examples),
        ("task.render-layout",),
    ),
    Mutant(
        "ends_the_prompt_with_a_space",
        "task.render-layout",
        target(render=lambda task: render(task) + " "),
    ),
    Mutant(
        "takes_the_last_letter",
        "task.extract-letter",
        processing("extract_letter", last_letter),
        ("task.post-process",),
    ),
    Mutant(
        "upper_cases_before_extracting",
        "task.extract-letter",
        processing("extract_letter", lambda text: letter(text.upper())),
        ("task.no-invented-letter", "task.post-process"),
    ),
    Mutant(
        "falls_back_to_any_capital",
        "task.no-invented-letter",
        processing("extract_letter", lambda text: letter(text) or found("([A-E])", text)),
    ),
    Mutant(
        "takes_chinese_for_part_of_a_word",
        "task.post-process",
        processing("extract_letter", lambda text: found(r"\b([A-E])\b", text)),
    ),
    Mutant(
        "knows_only_python_fences",
        "task.post-process",
        processing("extract_code_block", lambda text: found("```python\n(.*?)```", text, text)),
    ),
    Mutant(
        "takes_a_blank_first_line",
        "task.post-process",
        processing("extract_first_line", lambda text: text.split("\n")[0].strip()),
    ),
]
