"""Test predictions, complete and in the order of the submission."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kblend.errors import KblendError, some
from kblend.inputs.ids import sample_ids
from kblend.inputs.limits import LARGEST, are_sane
from kblend.inputs.meaning import Meaning
from kblend.inputs.options import Options
from kblend.inputs.parts import Group, each_table
from kblend.inputs.predictions import Part, values_of
from kblend.inputs.rows import Rows
from kblend.inputs.table import Table
from kblend.inputs.words import names_index
from kblend.task import Array


@dataclass(frozen=True)
class TestRows:
    rows: Rows
    table: Table  # the one that set their order
    from_sample: bool

    @classmethod
    def of(cls, parts: Sequence[Part], sample: Table | None, options: Options) -> "TestRows":
        def precedence(part: Part) -> tuple[int, str]:
            return (1 if not part.ids else 2 if names_index(part.ids[0]) else 0), part.name

        first = min(parts, key=precedence)
        if sample is not None and (
            ids := sample_ids(sample, options, [] if first.table.unnamed else first.ids)
        ):
            return cls(Rows.of(sample, ids, sort=False), sample, True)
        rows = Rows.of(first.table, first.ids, sort=False)
        if sample is not None:
            rows.align(sample, [], dict.fromkeys(sample.names, "text"))
        return cls(rows, first.table, False)

    @property
    def id_ranks(self) -> Array | None:
        return None if self.rows.ids is None else self.rows.ranks

    def read(self, parts: Sequence[Part], meaning: Meaning, dtype: Any) -> Array:
        """(models, rows, columns)."""
        lists: dict[int, Array] = {}
        values = np.empty((len(parts), self.rows.size, meaning.width), dtype)

        def read(group: Group) -> tuple[bool, bool]:
            table, ids = group[0][1].table, group[0][1].ids
            aligned = self.rows.align(table, ids, {n: t for _, part in group for n, t in part.types.items()})
            if len(absent := aligned.absent()):
                raise KblendError(
                    f"{table.label} lacks {self.rows.describe(absent)}, which {self.rows.label} has. "
                    "Every test file needs a prediction for every row."
                )
            for at, part in group:
                found = aligned.spread(values_of(part, aligned.cells, meaning))
                if meaning.task.kind == "lists":
                    lists[at] = found
                else:
                    with np.errstate(over="ignore"):
                        values[at] = found
                    self.check_finite(part, values[at])
            return aligned.by_id, aligned.same_order

        orders = each_table(read, parts)
        positional = [table.label for table, (by_id, _) in orders.items() if not by_id]
        one_order = self.from_sample or self.rows.ids is None or all(same for _, same in orders.values())
        if positional and not one_order:
            raise KblendError(
                f"{some(positional)}: there are no ids, and the other test files differ in their order of "
                "rows. Add ids, or pass the --sample whose order these rows follow."
            )
        if lists:
            values = np.full((*values.shape[:2], max(found.shape[1] for found in lists.values())), -1, dtype)
            for at, found in lists.items():
                values[at, :, : found.shape[1]] = found
        return values

    def check_finite(self, part: Part, values: Array) -> None:
        if not are_sane(values):
            where = self.rows.describe(np.flatnonzero(~(np.abs(values) < LARGEST).all(1)))
            raise KblendError(
                f"{part.source} has a missing, NaN or infinite prediction for {where}. "
                "Fill them in, check --scale if you gave it, or leave that model out."
            )


def usual_range(values: Array) -> list[float]:
    """Where nine in ten values of the first column lie."""
    sample = values[:: max(1, len(values) // 2000), 0]
    return [float(f"{value:.4g}") for value in np.quantile(sample, [0.05, 0.95])]
