"""A dispatcher that derives its schemas from signatures, and keeps no count of attempts.

It takes flat schemas only, and refuses an argument that a schema does not declare.
"""

from dataclasses import replace

from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.variant import Variant


class FromSignatures(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        for tool in setup.tools:
            if any(field["type"] == "object" for field in tool.schema["properties"].values()):
                raise TypeError("a parameter must be a string or an integer")

    def is_valid(self, tool, arguments):
        declared = arguments.keys() <= tool.schema["properties"].keys()
        return declared and super().is_valid(tool, arguments)

    async def dispatch(self, call):
        return replace(await super().dispatch(call), attempts=None)


VARIANT = Variant(FromSignatures.target("derived-schemas", "flat-schemas", without={"full-schema"}))
