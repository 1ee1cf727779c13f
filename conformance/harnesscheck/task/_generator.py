"""Which files, records and generations are worth trying."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

from harness_spec import Json, JsonObject
from harness_spec._internal.task import (
    MAX_EXAMPLES,
    OPTIONAL,
    REQUIRED,
    Bytes,
    Fact,
    Process,
    Read,
    Render,
    Setup,
    Step,
)
from harness_spec.task import PostProcess
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck._inputs import Kind, Sources
from harnesscheck.task import _samples as samples
from harnesscheck.task._samples import line, record


class TaskGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._steps = 0
        self._sources = Sources(offer)
        self._ids = 10  # the first steps of enumeration use those below

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        self._steps += 1

    def options(self) -> Sequence[Step]:
        if not self._steps:
            return _first_steps()
        # A later step can only show what an earlier one left behind.
        return [Read((line(record(f"next{self._steps}")),)), Render(record())]

    def drain(self) -> Iterator[Step]:
        return iter(())

    @move(2)
    def valid_record(self, pick: Pick) -> Iterator[Step]:
        task_id = self._id(pick(samples.PLAIN_IDS + samples.OTHER_IDS))
        changes = {**pick(samples.VARIATIONS), **pick(samples.VARIATIONS)}
        yield Read((line(record(task_id, **changes)),))

    @move(4)
    def odd_record(self, pick: Pick) -> Iterator[Step]:
        """Any field with any value. The judge knows which of these records are valid."""
        sources, given = self._sources, self._plain(pick)
        if sources.on(Kind.VALUES, pick):
            name = pick((pick(REQUIRED + OPTIONAL), sources.name(pick, "notes"), "metadata"))
            old, text = given.get(name), sources.odd_text(pick)
            near = sources.near(pick, old) if isinstance(old, str) else {text: self._value(pick)}
            value: Json = pick((near, self._value(pick), [text], [text, text], f"{text}?"))
            yield Read((line({**given, name: value}),))

    @move(2)
    def odd_examples(self, pick: Pick) -> Iterator[Step]:
        if self._sources.on(Kind.VALUES, pick):
            texts = [f"{self._sources.odd_text(pick)}{end}" for end in ("1?", "2", "3?", "4.")]
            shots: list[Json] = [
                {"prompt": pick(texts), "completion": pick(("0", f" {texts[1]} ", *texts))}
                for _ in range(pick((1, 2, MAX_EXAMPLES)))
            ]
            given = {**self._plain(pick), "prompt": texts[0], "few_shot_examples": shots}
            yield Render(given) if pick((True, False)) else Read((line(given),))

    @move(1)
    def nearly_the_same_id(self, pick: Pick) -> Iterator[Step]:
        task_id = self._id(pick((*samples.PLAIN_IDS, "café{}", "x" * 300 + "{}")))
        ids = (task_id, self._sources.near(pick, task_id))
        yield Read(tuple(line({**self._plain(pick), "task_id": one}) for one in ids))

    @move(1)
    def reuse_a_rejected_id(self, pick: Pick) -> Iterator[Step]:
        valid = self._plain(pick)
        yield Read((line(pick(samples.FLAWS)(valid)), line(valid)))

    @move(2)
    def odd_generation(self, pick: Pick) -> Iterator[Step]:
        if self._sources.on(Kind.VALUES, pick):
            rule = pick(tuple(PostProcess))
            pieces = [pick(samples.PIECES[rule]) for _ in range(pick((1, 2, 4)))]
            odd = pick((self._sources.odd_text(pick) + pick((" ", "\n", "")), "so " * 4000))
            pieces.insert(pick(range(len(pieces) + 1)), odd)
            yield Process(rule, "".join(pieces))

    @move(3)
    def bad_line(self, pick: Pick) -> Iterator[Step]:
        yield Read((self._bad(pick),))

    @move(3)
    def mixed_file(self, pick: Pick) -> Iterator[Step]:
        bad = [pick((False, True)) for _ in range(pick((2, 3, 5)))]
        yield Read(tuple(self._bad(pick) if b else line(self._plain(pick)) for b in bad))

    @move(1)
    def repeat_an_id(self, pick: Pick) -> Iterator[Step]:
        first = self._plain(pick)
        between = [self._plain(pick) for _ in range(pick((0, 1, 3)))]
        again = {**pick((first, self._plain(pick))), "task_id": first["task_id"]}
        yield Read(tuple(map(line, (first, *between, again))))

    @move(2)
    def render_twice(self, pick: Pick) -> Iterator[Step]:
        """The same examples and prompt, with other fields changed or another task in between."""
        same = {"prompt": pick(samples.PLAIN_PROMPTS), "few_shot_examples": pick(samples.EXAMPLES)}
        yield Render({**self._plain(pick), **same})
        if pick((False, True)):
            yield Render({**self._plain(pick), "few_shot_examples": pick(samples.EXAMPLES)})
        yield Render({**self._plain(pick), **same, "metadata": pick(samples.METADATA)})

    @move(3)
    def post_process(self, pick: Pick) -> Iterator[Step]:
        rule = pick((PostProcess.EXTRACT_LETTER, *PostProcess))
        yield Process(rule, "".join(pick(samples.PIECES[rule]) for _ in range(pick(range(1, 6)))))

    @move(1)
    def fenced_code(self, pick: Pick) -> Iterator[Step]:
        opening = pick(("", "Here:\n")) + f"```{pick(samples.TAGS)}\n"
        text = opening + pick(samples.BODIES) + pick(samples.AFTERWORDS)
        yield Process(PostProcess.EXTRACT_CODE_BLOCK, text.replace("\n", pick(("\n", "\r\n"))))

    def _value(self, pick: Pick) -> Json:
        return pick((self._sources.odd_value(pick), None))

    def _id(self, pattern: str) -> str:
        self._ids += 1
        return pattern.format(self._ids)

    def _plain(self, pick: Pick) -> JsonObject:
        rule = pick(tuple(PostProcess)).value
        return record(self._id("t{}"), **pick(samples.KINDS), post_process=rule)

    def _bad(self, pick: Pick) -> str | Bytes:
        valid = self._plain(pick)
        return line(pick(samples.FLAWS)(valid)) if pick((1, 1, 0)) else pick(samples.DAMAGES)(valid)


@cache
def _first_steps() -> Sequence[Step]:
    """Each variation, flaw and damage by itself, and each generation of up to two pieces."""
    plain, before, after = record(), line(record("t0")), line(record("t2"))
    valid = [record(**changes) for changes in samples.VARIATIONS]
    named = [record(pattern.format(1)) for pattern in samples.PLAIN_IDS + samples.OTHER_IDS]
    flawed = [*(flaw(plain) for flaw in samples.FLAWS), samples.renamed(plain)]
    damaged = [damage(plain) for damage in samples.DAMAGES]
    return [
        *(Read((line(one),)) for one in valid + named + flawed),
        *(Read((bad,)) for bad in damaged),
        *(Read((before, bad, after)) for bad in (*damaged, line(flawed[0]))),
        Read((before, after, before)),
        Read((before, line(record("T0")))),
        *(Render(one) for one in valid),
        *(
            Process(rule, generation)
            for rule, pieces in samples.PIECES.items()
            for generation in dict.fromkeys(map("".join, product(("", *pieces), ("", *pieces[:4]))))
        ),
    ]
