"""`harnesscheck keys`."""

import json
from argparse import ArgumentParser, Namespace

from harness_impl.dispatch._store import StoreError
from harness_impl.dispatch._store.operator import Unknown, settle, unknown_outcomes
from harness_spec import Json
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import write_json
from harnesscheck._core.text import plural, printable

_SETTLED = "done, as an operator has confirmed"
_EPILOG = """\
KEY is the key, or the id in the list's first column. Without --result, repeats
get a text that says that the call is done. --not-done can pay twice if the old
handler is still alive.

The JSON's `unknown` lists each call's id, key, tool, arguments, started, why
and may_be_running. The exit status is 2 if the store cannot be read or the
key's outcome is not unknown, and otherwise 0.
"""


def configure(parser: ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("store", metavar="URL", help="sqlite:///keys.db or postgresql://...")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--json", metavar="FILE", help="write the list as JSON")
    action.add_argument(
        "--done", metavar="KEY", help="the call took effect: repeats get a result, and do not run"
    )
    action.add_argument(
        "--not-done", metavar="KEY", help="the call did not and will not: a repeat may run"
    )
    parser.add_argument("--result", metavar="JSON", help="with --done: what repeats get")


def run(args: Namespace) -> int:
    if args.result is not None and args.done is None:
        raise UsageError("--result goes with --done")
    try:
        if args.done is not None:
            call = settle(args.store, args.done, done=True, result=_result(args.result))
            print(f"settled {printable(call.key)} as done: a repeat gets the result")
        elif args.not_done is not None:
            call = settle(args.store, args.not_done, done=False)
            print(f"settled {printable(call.key)} as not done: a repeat will run")
        else:
            _list(unknown_outcomes(args.store), args.json)
    except (StoreError, ValueError) as error:
        raise UsageError(printable(str(error))) from None
    return 0


def _result(text: str | None) -> Json:
    try:
        result: Json = _SETTLED if text is None else json.loads(text)
    except ValueError as error:
        raise UsageError(f"--result is not JSON ({error}); text needs its own quotes") from None
    return result


def _list(calls: list[Unknown], report: str | None) -> None:
    if report:
        write_json(report, {"unknown": [call._asdict() for call in calls]})
    if report == "-":
        return
    for call in calls:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        print(f"{call.id}  {call.started}  {printable(call.key)}")
        print(f"    {printable(call.tool)} {printable(arguments):.500}")
        print(f"    {printable(call.why):.500}")
        if call.may_be_running:
            print("    its handler was never seen to exit: make sure that its process is gone")
    advice = "; settle each with --done KEY or --not-done KEY" if calls else ""
    print(f"{plural(len(calls), 'call')} with an unknown outcome{advice}")
