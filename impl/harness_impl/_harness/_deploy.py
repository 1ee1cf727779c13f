"""What may differ between the program that wrote a log and the one that restores it.

Tools may be added, with their entries in the gates, and timeouts may change. The rest of the
settings must stay. Safeguards that are code, such as hooks, are logged by name and must still be
there when the session goes on.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from harness_impl._log import Reader, records
from harness_spec import Json, JsonObject


class Deployment:
    def __init__(self, settings: JsonObject, safeguards: Iterable[str]) -> None:
        self.settings = settings  # of this program, as a header has them
        self.safeguards = list(safeguards)
        self.logged: JsonObject = {}  # the settings that the log has last
        self._logged_safeguards: list[str] = []
        self._reviewed = False  # a log of release 1.0 names no safeguards, but may show a review
        self._retired: Collection[str] = ()

    def read(self, reader: Reader, retired: Collection[str]) -> Iterator[records.Record]:
        """The log's records, noting on the way what they say of the program."""
        self._retired = retired
        for record in reader:
            if isinstance(record, records.Header | records.Restored) and record.tools is not None:
                self.logged = {**self.logged, **reader.json}
            elif isinstance(record, records.Event) and record.safeguards is not None:
                self._logged_safeguards, self._reviewed = list(record.safeguards), False
            if isinstance(record, records.SessionPause) and not self._logged_safeguards:
                self._reviewed |= record.reason == "review"
            yield record

    def missing(self) -> list[str]:
        """The safeguards that the log's session had, and this one lacks."""
        lost = list(Counter(self._logged_safeguards) - Counter(self.safeguards))
        if self._reviewed and not any(name.startswith("hook:") for name in self.safeguards):
            lost.append("hook:before_tool_call")
        return [name for name in lost if name not in self._retired]

    def rider(self) -> JsonObject:
        """The field that the next event needs, for the log to know the present safeguards."""
        if self.safeguards == self._logged_safeguards and not self._reviewed:
            return {}
        self._logged_safeguards, self._reviewed = list(self.safeguards), False
        return {"safeguards": list(self.safeguards)}


def name_of(hook: object) -> str:
    while isinstance(hook, partial):
        hook = hook.func
    return getattr(hook, "__name__", type(hook).__name__)


def unsafe_change(logged: JsonObject, given: JsonObject) -> str | None:
    """The first difference in `policy` or `tools` that a session does not survive."""
    old, new = _members(logged["tools"]), _members(given["tools"])
    for name, tool in old.items():
        if name not in new:
            return f"tools.{name} is in the log, and missing here"
        was, now = _members(tool)["idempotent"], _members(new[name])["idempotent"]
        if found := difference(was, now, f"tools.{name}.idempotent"):
            return found
    added = new.keys() - old.keys()
    return difference(_without(added, logged["policy"]), _without(added, given["policy"]), "policy")


def _without(tools: Collection[str], policy: Json) -> Json:
    """A policy with its gates by name, less what the whitelist and the shares say of `tools`."""
    settings = dict(_members(policy))
    listed = settings["gates"] if isinstance(settings["gates"], list) else []
    gates: dict[str, Json] = {}
    for gate in (dict(_members(each)) for each in listed):
        if isinstance(allowed := gate.get("tools"), list):
            gate["tools"] = [name for name in allowed if name not in tools]
        if "shares" in gate:
            gate["shares"] = {n: v for n, v in _members(gate["shares"]).items() if n not in tools}
        gates[str(gate["name"])] = gate
    return {**settings, "gates": gates, "order of gates": list(gates)}


def _members(value: Json) -> JsonObject:
    return value if isinstance(value, Mapping) else {}


def difference(logged: Json, given: Json, place: str) -> str | None:
    """The first setting in which two headers differ."""
    if isinstance(logged, Mapping) and isinstance(given, Mapping):
        found = (
            difference(logged.get(name), given.get(name), f"{place}.{name}")
            for name in {**logged, **given}
        )
        return next(filter(None, found), None)
    if logged == given:
        return None
    return f"{place} is {logged!r:.200} in the log, and {given!r:.200} here"
