"""HTML in which all text is escaped unless it was built here."""

import base64
from collections.abc import Iterable
from html import escape

from kblend.errors import printable


class Markup(str):
    """HTML, as opposed to text."""


def join(parts: Iterable[str]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(printable(part)) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """An element. Write `class_` for class."""
    return Markup(f"{_opening(name, attributes)}{join(children)}</{name}>")


def image(svg: bytes, description: str) -> Markup:
    """As an image, an SVG can run no script, and its ids and styles cannot clash with the page's."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return Markup(_opening("img", {"alt": description, "src": source}))


def _opening(name: str, attributes: dict[str, str]) -> str:
    pairs = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    return f"<{name}{pairs}>"
