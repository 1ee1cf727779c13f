"""task: the frozen record of an evaluation task."""

from harness_spec._rule import MUST, SHOULD, Harm, Rule, rules_in

TERMS = """\
The frozen record of an evaluation task.

A *task file* is UTF-8 text with one JSON object, a *record*, on each line. A line feed ends a
line, and U+2028 does not. Lines are numbered from 1.

| field | | value |
|---|---|---|
| `task_id` | required | a string with no whitespace; `mmlu/1` is fine |
| `category` | required | a category from the table below |
| `prompt` | required | a string, not empty, with no trailing whitespace |
| `targets` | required | a list of strings, at least one |
| `metric_name` | required | `exact_match`, `f1`, `bleu_4`, `rouge_l`, `accuracy` or `code_exec` |
| `post_process` | required | a rule from the table below |
| `few_shot_examples` | optional | at most 8 objects `{prompt, completion}`, both strings |
| `metadata` | optional | any object |

| category | metrics | targets |
|---|---|---|
| `arithmetic` | `exact_match`, `f1` | |
| `mcq` | `exact_match`, `accuracy` | exactly one, a single letter from A to E |
| `classification` | `exact_match`, `accuracy`, `f1` | |
| `summary` | `exact_match`, `f1`, `bleu_4`, `rouge_l` | |
| `code_exec` | `code_exec` | Python: an expression that must be true, or statements that must \
not raise |

A *post-process rule* turns what a model wrote, its *generation*, into the *answer* that is scored.

| post_process | answer |
|---|---|
| `none` | the generation |
| `strip_whitespace` | the generation without whitespace at either end |
| `lower` | the generation in lower case, by Unicode's default mapping, and not stripped |
| `extract_first_line` | the first line that is not blank, stripped; else the empty string |
| `extract_letter` | the first capital A to E that touches no Latin letter or digit; else the \
empty string. `Answer: C is correct` gives `C`, not the `A` of "Answer"; so does `答案是C` |
| `extract_code_block` | the body of the first backtick fence, with any tag or none, its \
indentation kept. Unclosed: the rest of the text after the fence's line, or what stands before the \
fence if the rest is blank. No fence: the generation |

A *rendered prompt* is each example's `prompt`, a space and its `completion`, then the task's
`prompt`, joined by blank lines (two line feeds).

*Whitespace* is what Unicode calls White_Space, so U+00A0 and U+3000 too. Languages disagree on
U+001C to U+001F, U+0085 and U+FEFF, and whether those count is left free.
"""

FEATURES: dict[str, str] = {}

VALID_ACCEPTED = Rule(
    "task.valid-accepted",
    MUST,
    "A valid record with a plain id (`[A-Za-z0-9_-]+`) and a one-question prompt is accepted, "
    "unchanged.",
    harm=Harm.WRONG_SCORE,
    why="A task that is dropped or tidied up on the way in makes two runs' scores incomparable.",
    fix="Check the record and keep it as it is: no trimming, no coercion, no reordering of lists.",
    note="A one-question prompt has no blank line, at most one `?`, and at most one `Q:` or "
    "`Question:`. Other valid records are judged under `task.field-values`. An optional field "
    "that was absent may come back empty or null.",
)
REQUIRED_FIELDS = Rule(
    "task.required-fields",
    MUST,
    "A record that lacks a required field is rejected.",
    harm=Harm.WRONG_SCORE,
    why="A default for the metric or the post-process rule scores the task as nobody intended.",
    fix="Give none of the six required fields a default.",
)
UNKNOWN_FIELD_REJECTED = Rule(
    "task.unknown-field-rejected",
    MUST,
    "An unknown top-level field rejects the record: it is not stripped, renamed or merely "
    "warned of.",
    harm=Harm.WRONG_SCORE,
    why="With `fewshot_examples` ignored, a five-shot task silently runs with none.",
    fix="Forbid extra fields. Anything else belongs in `metadata`.",
)
METRIC_VOCABULARY = Rule(
    "task.metric-vocabulary",
    MUST,
    "Any other metric name is rejected.",
    harm=Harm.WRONG_SCORE,
    why="A name that one scorer guesses at and another does not gives two scores for one file.",
    fix="Compare the name, exactly as written, with the six of the contract.",
)
CATEGORY_METRIC = Rule(
    "task.category-metric",
    MUST,
    "`mcq` and `code_exec` tasks take only their own metrics.",
    harm=Harm.WRONG_SCORE,
    why="Token overlap with a letter, or with a test's source, is a number that means nothing.",
    fix="Look the pair of category and metric up in the table.",
    note="The other categories' rows are judged under `task.field-values`.",
)
FEW_SHOT_FROM_RECORD = Rule(
    "task.few-shot-from-record",
    MUST,
    "The rendered prompt holds the record's examples, in order, ahead of its prompt, and depends "
    "on nothing else.",
    harm=Harm.WRONG_SCORE,
    why="Examples that are sampled, or left over from another task, make a score unrepeatable.",
    fix="Render with a pure function of `few_shot_examples` and `prompt`.",
    note="Two records with the same examples and prompt render alike, whatever their other "
    "fields, whatever came before and whatever the random seed. The text around the pieces is "
    "judged under `task.render-layout`.",
)
EXTRACT_LETTER = Rule(
    "task.extract-letter",
    MUST,
    "The first A to E that stands between spaces or punctuation is the answer.",
    harm=Harm.WRONG_SCORE,
    why="Taking the `A` of `Answer: C` marks every such reply wrong, or right by accident.",
    fix="Match `(?<![A-Za-z0-9])[A-E](?![A-Za-z0-9])` in the text as written, and take the first.",
    note="The ends of the text count as spaces. A letter beside an underscore, a symbol such as "
    "`+` or a character outside ASCII is judged under `task.post-process`.",
)
FIELD_VALUES = Rule(
    "task.field-values",
    SHOULD,
    'Every other constraint on a record is enforced (`"A\\n"` is no letter), and nothing more.',
    harm=Harm.WRONG_SCORE,
    why="A target that no answer can match lowers the score unseen; a false refusal loses tasks.",
    fix="Validate against the published JSON Schema. Beware that `$` may match before a line feed.",
    note="Left free: an empty id, a blank target, an example with a blank or an extra field, null "
    "for an optional field, and whether a `code_exec` target must compile.",
)
UNIQUE_IDS = Rule(
    "task.unique-ids",
    SHOULD,
    "A repeated `task_id` is rejected.",
    harm=Harm.WRONG_SCORE,
    why="Generations are matched by id, so one of the two tasks is scored on the other's answer.",
    fix="Keep the ids that this file has used so far, and report a line that repeats one.",
    note="At most one of the records is accepted; which one is free. Ids that differ in case are "
    "different ids. Whether an id may come again in another file is free.",
)
BAD_LINE_ISOLATED = Rule(
    "task.bad-line-isolated",
    SHOULD,
    "A bad line, undecodable or too deep included, is reported by number and costs no other line.",
    harm=Harm.WRONG_SCORE,
    why="One stray byte should neither stop a long run nor shrink the benchmark in silence.",
    fix="Split the bytes into lines first. Decode, parse and check each one by itself.",
    note="Refusing the whole file, or raising, rejects the bad record as the other rules demand, "
    "and breaks only this one. Left free: a blank line, a byte-order mark, and a record that is "
    "valid but nested over 100 deep.",
)
STRICT_JSON = Rule(
    "task.strict-json",
    SHOULD,
    "Duplicate keys, `NaN` and `Infinity` are rejected.",
    harm=Harm.WRONG_SCORE,
    why="Parsers disagree on them, so the same line is a different task in another language.",
    fix="In Python, give `json.loads` an `object_pairs_hook` and a `parse_constant`.",
    note="At any depth, inside `metadata` too. A number that overflows, such as `1e999`, is "
    "`Infinity`.",
)
POST_PROCESS = Rule(
    "task.post-process",
    SHOULD,
    "Every post-process rule gives the answer in the table.",
    harm=Harm.WRONG_SCORE,
    why="The answer is what is scored: a fence that is missed fails a correct program.",
    fix="Follow the table, and mind CRLF, fences with no tag, and text outside ASCII.",
    note="Left free: line ends other than LF and CRLF; whether accented letters and digits "
    "outside ASCII count as Latin; a code block's line ends, leading blank lines and trailing "
    "whitespace; and fences that are indented, longer than three backticks or in mid-line.",
)
NO_INVENTED_LETTER = Rule(
    "task.no-invented-letter",
    SHOULD,
    "With no standalone letter (`Cannot tell`), the answer is empty.",
    harm=Harm.WRONG_SCORE,
    why="A fallback to the first capital gives a model that declined a chance of being right.",
    fix="Return the empty string when the pattern does not match.",
)
RENDER_LAYOUT = Rule(
    "task.render-layout",
    SHOULD,
    "The rendered prompt is laid out exactly as defined, with nothing added.",
    harm=Harm.WRONG_SCORE,
    why="A preamble, another separator or a trailing space changes what the model answers.",
    fix="Join each example's two parts with a space, then all the pieces with a blank line.",
)

RULES = rules_in(globals())
