"""How large a pool can be, and which precision it is held in."""

from pathlib import Path
from typing import Any

import numpy as np

from kblend.errors import KblendError
from kblend.task import Array

LARGEST = 1e30
MOST_ROWS = 2**31 - 1
MOST_MODELS = 10_000
_MOST_DOUBLE_BYTES = 3e9
_ALWAYS_FITS = 2**28


def are_sane(values: Array) -> bool:
    """Whether no value is NaN, infinite, or so large that it may as well be."""
    return bool(values.min() > -LARGEST and values.max() < LARGEST)


def precision(models: int, rows: int, columns: int, *, single: bool) -> Any:
    """The type to hold so many values in. Refuses them if they cannot fit in memory."""
    if models > MOST_MODELS or rows > MOST_ROWS:
        raise KblendError(
            f"There are {models:,} models of about {rows:,} rows, but the limits are {MOST_MODELS:,} models "
            f"and {MOST_ROWS:,} rows. Give fewer."
        )
    count = models * rows * columns
    dtype = np.dtype(np.float32 if single or 8 * count > _MOST_DOUBLE_BYTES else float)
    if (needed := count * dtype.itemsize) > _ALWAYS_FITS and needed > (free := _free_bytes()):
        raise KblendError(
            f"{models:,} models of about {rows:,} rows and {columns:,} columns need {needed / 1e9:.1f} GB "
            f"of memory, but {free / 1e9:.1f} GB is free. Give fewer models, or use a larger machine."
        )
    return dtype


def _free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available
    try:  # a container's limit, of which psutil knows nothing
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return free
