"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kblend.errors import KblendError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without an error.

    Nest two of these to publish two files only when both were written.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise KblendError(f"Cannot write {path}: it is not a regular file. Name a file to write.")
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise KblendError(
            f"Cannot write {path}: {cause}. Free some space or choose another place."
        ) from error
