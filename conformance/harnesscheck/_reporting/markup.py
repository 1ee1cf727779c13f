"""HTML built from values, so that text stays text unless it is `Markup`."""

import html
from collections.abc import Iterable
from typing import TypeAlias

from harnesscheck._core.text import printable

Content: TypeAlias = "str | Iterable[Content]"


class Markup(str):
    """Already HTML."""


def tag(name: str, /, *children: Content, **attributes: str) -> Markup:
    """`name` may carry classes, as in `div.bar.wide`. `data_x=` gives `data-x`."""
    name, *classes = name.split(".")
    given = ({"class": " ".join(classes)} if classes else {}) | attributes
    pairs = "".join(f' {key.replace("_", "-")}="{_html(value)}"' for key, value in given.items())
    end = "" if name in ("input", "meta") else f"{_html(children)}</{name}>"
    return Markup(f"<{name}{pairs}>{end}")


def _html(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return html.escape(printable(content))
    return "".join(map(_html, content))
