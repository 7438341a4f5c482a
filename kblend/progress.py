"""Progress bars: shown on a terminal and in notebooks, silent in logs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[..., None]


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Advance]:
    """Yield `advance(note)`, which counts one step. A `note` that is a function is called only if shown.

    Work that ends within a second shows no bar."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda note="": None
        return
    from tqdm import tqdm  # the text bar needs no widgets, so it works in every notebook

    with tqdm(desc=description, total=total, delay=1, leave=False, ncols=80) as bar:

        def advance(note: str | Callable[[], str] = "") -> None:
            bar.set_postfix_str(note if isinstance(note, str) else note(), refresh=False)
            bar.update()

        yield advance
