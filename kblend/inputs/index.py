"""Look up many ids at once. Built once for all files, it is several times faster than a join for each."""

import numpy as np
import polars as pl

from kblend.task import Array


class Index:
    def __init__(self, keys: pl.DataFrame) -> None:
        self._keys = keys
        self._dense: Array | None = None
        if keys.width == 1 and keys.dtypes[0].is_integer():
            ids = keys.to_series().to_numpy()
            self._low, high = int(ids.min()), int(ids.max())
            if high - self._low < 8 * len(ids) and max(high, -self._low) < 2**62:
                self._dense = np.full(high - self._low + 2, -1, np.intp)  # the last is for ids out of range
                self._dense[ids - self._low] = np.arange(len(ids))
                return
        hashes = _hashes(keys)
        self._lines = _nearly_sorting(hashes)
        self._hashes = hashes[self._lines]

    def find(self, keys: pl.DataFrame) -> Array:
        """The line of each key, or -1."""
        if self._dense is not None:
            ids = keys.to_series().fill_null(self._low - 1).to_numpy()
            return self._dense[ids.clip(self._low - 1, self._low + len(self._dense) - 1) - self._low]
        hashes = _hashes(keys)
        order = _nearly_sorting(hashes)
        hashes = hashes[order]
        if np.array_equal(hashes, self._hashes):
            found = self._lines
        else:
            places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
            found = np.where(self._hashes[places] == hashes, self._lines[places], -1)
        lines = np.empty(len(order), np.intp)
        lines[order] = found
        if len(missed := np.flatnonzero(lines < 0)):  # unknown, or passed over where the order is not exact
            joined = keys[missed].join(
                self._keys.with_row_index("line"), on=keys.columns, how="left", maintain_order="left"
            )
            lines[missed] = joined["line"].cast(pl.Int64).fill_null(-1).to_numpy()
        return lines


def _hashes(keys: pl.DataFrame) -> Array:
    return (keys.to_series().hash() if keys.width == 1 else keys.hash_rows()).to_numpy()


def _nearly_sorting(hashes: Array) -> Array:
    """An argsort by the leading bits. Sorting hash and line as one number is four times faster."""
    low_bits = np.uint64(2 ** len(hashes).bit_length() - 1)
    packed = (hashes & ~low_bits) | np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    return (packed & low_bits).astype(np.intp)
