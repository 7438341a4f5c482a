"""Which columns identify a row."""

from collections.abc import Collection, Sequence

import polars as pl

from kblend.inputs.options import Options
from kblend.inputs.table import Table
from kblend.inputs.words import names_fold, names_id, names_index, names_label, names_prediction, plain


def id_columns(
    table: Table, options: Options, known: Sequence[str] = (), labels: Collection[str] = ()
) -> list[str]:
    """The id columns, or none. `known` are the other tables' ids, and `labels` names that are no ids."""
    if found := table.find_all(options.id) or table.find_all(name for name in known if not names_index(name)):
        return found
    if table.index and not all(map(names_index, table.index)):
        return table.index
    taken = {plain(name) for name in (*labels, *options.target, *options.pred)}
    data = [name for name in table.names if not names_index(name)]
    possible = [
        name
        for name in data
        if plain(name) not in taken
        and not (names_fold(name) or names_label(name) or names_prediction(name))
        and not (table[name].fractional or table[name].empty)
    ]
    if len(data) > 1 and (found := _evident(table, data, possible)):
        return found
    return [name for name in table.names if names_index(name) and table[name].unique and data][-1:]


def _evident(table: Table, data: list[str], possible: list[str]) -> list[str]:
    named = sorted(filter(names_id, possible), key=lambda name: plain(name) != "id")
    if named and plain(named[0]) == "id" and table[named[0]].repeats < 0.5:
        return named[:1]
    if unique := [name for name in named if table[name].unique]:
        return unique[:1]
    leading: list[str] = []
    for name in data[:-1]:
        if name not in possible:
            break
        leading.append(name)
        if _identify(table, leading):
            return leading
    if len(named) > 1 and _identify(table, named):
        return named
    # Ids that repeat are still ids: the repeats are an error to report, not a reason to go by position.
    nearly = [
        name for name in possible if not table[name].numeric and table[name].unique and not table[name].lists
    ]
    return (nearly or [name for name in named + leading[:1] if table[name].repeats <= 0.5])[:1]


def _identify(table: Table, names: Sequence[str]) -> bool:
    return pl.DataFrame([table[name].cells.alias(name) for name in names]).is_unique().all()
