"""The id and label columns of the OOF tables and of the table of labels."""

from collections.abc import Sequence

from kblend.inputs.ids import shared_ids
from kblend.inputs.options import Options
from kblend.inputs.table import Table
from kblend.inputs.targets import (
    free_columns,
    is_own_vote,
    label_columns,
    sample_columns,
    targets_in_file,
    targets_inside,
)
from kblend.inputs.words import names_index


class Roles:
    def __init__(self, tables: Sequence[Table], options: Options) -> None:
        self.tables, self.options = tables, options
        given = options.labels
        self.ids = shared_ids([*tables, *filter(None, [given])], options)
        self.id_names = next((ids for ids in self.ids.values() if not all(map(names_index, ids))), [])
        self.labels: dict[Table, list[str]] = {}
        if given is None:
            self.targets = targets_inside(tables, self.ids, options)
        else:
            self.labels[given] = targets_in_file(given, self.ids, tables, options)
            self.targets = list(options.target) or self.labels[given]
            if given.unnamed and not options.target:
                self.targets = _default_names(len(self.targets), sample_columns(options))
        if self.targets:
            self.labels |= self._labels_inside()
        if not self.labels:
            self.targets = []

    def _labels_inside(self) -> dict[Table, list[str]]:
        found = {t: label_columns(t, self.ids[t], self.targets, self.options) for t in self.tables}
        found = {table: names for table, names in found.items() if names}

        def is_vote(table: Table) -> bool:
            return is_own_vote(table, found[table], self.free(table))

        if self.options.labels is not None:
            return {t: names for t, names in found.items() if t is self.options.labels or not is_vote(t)}
        # Perfect models round to the labels too, but then they all round alike.
        if all(map(is_vote, found)) and len({tuple(t[n[0]].cells.sort()) for t, n in found.items()}) > 1:
            return {}
        return found

    def free(self, table: Table) -> list[str]:
        """The columns of an OOF table that could hold predictions."""
        own = self.labels.get(table, ())
        free = free_columns(table, self.ids[table], self.options, self.targets)
        return [name for name in free if name not in own]


def _default_names(count: int, sampled: list[str]) -> list[str]:
    if len(sampled) == count:
        return sampled
    return ["target"] if count == 1 else [f"target_{at}" for at in range(count)]
