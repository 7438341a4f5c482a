"""The error that bad input raises, and the phrases that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class KblendError(ValueError):
    """Bad input. The message names the culprit, the cause and the next move."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items as text: 'a, b and 7 more'."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(
        letter if letter.isprintable() else " " if letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def suggestion(typed: str, known: Iterable[str]) -> str:
    """' Did you mean x?' when a known name is close to the typed one, else ''."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(typed.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


def unknown(kind: str, typed: str, known: Iterable[str]) -> KblendError:
    """The error for a name that is not among the known ones."""
    names = list(known)
    return KblendError(
        f"There is no {kind} {typed!r}.{suggestion(typed, names)} Choose from: {some(names, 40)}."
    )
