"""Which columns identify a row."""

from collections.abc import Collection, Sequence

import polars as pl

from kblend.correlation import correlations
from kblend.errors import KblendError
from kblend.inputs.options import Options
from kblend.inputs.table import Table
from kblend.inputs.words import (
    names_fold,
    names_id,
    names_index,
    names_label,
    names_prediction,
    names_repeat,
    plain,
)

_NUMPY = (".npy", ".npz")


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
    indexes = [name for name in table.names if names_index(name) and name not in options.target]
    return [name for name in indexes if table[name].unique and not table[name].fractional and data][-1:]


def sample_ids(sample: Table, options: Options, known: Sequence[str] = ()) -> list[str]:
    first = sample.names[0]
    return id_columns(sample, options, known) or (
        [first] if sample.names[1:] and sample[first].unique else []
    )


def shared_ids(tables: Sequence[Table], options: Options) -> dict[Table, list[str]]:
    """Each table's id columns, under the same names where it has them."""
    if not any(table.find_all(options.id) for table in tables):
        for name in options.id:
            tables[0].require(name, "--id")
    known = [sample_ids(options.sample, options)] if options.sample else []
    found: dict[Table, list[str]] = {}
    for table in tables:
        hint = [] if table.unnamed else next((names for names in known if table.find_all(names)), [])
        bare_labels = table is options.labels and table.unnamed and table.path is None and not table.index
        # Where no predictions have ids, an array of labels has none either, however its first target looks.
        found[table] = [] if bare_labels and not any(found.values()) else id_columns(table, options, hint)
        if not hint and not table.unnamed and not all(map(names_index, found[table])):
            known.append(found[table])
    return found


def _evident(table: Table, data: list[str], possible: list[str]) -> list[str]:
    named = sorted(filter(names_id, possible), key=lambda name: plain(name) != "id")
    if named and plain(named[0]) == "id" and table[named[0]].repeats < 0.5:
        return named[:1]
    if unique := [name for name in named if table[name].unique]:
        return unique[:1]
    for name in filter(names_repeat, data) if named else ():
        if len(table[name].distinct) > 1:
            raise KblendError(
                f"{table.label} repeats each {named[0]} for every {name}. Save one row for each {named[0]}: "
                f"average the repeats, or give each {name} its own file or column. If both columns make up "
                f"the id, pass --id {named[0]} --id {name}."
            )
    if len(named) > 1 and _identify(table, named):
        return named
    leading: list[str] = []
    for name in data[:-1]:
        if name not in possible or _is_predicted(table, name):
            break
        leading.append(name)
        # A few repeats are an error to report, not a reason to add the next column or to go by position.
        if _identify(table, leading) or (len(leading) == 1 and table[name].repeats < 0.01):
            return leading
    texts = [n for n in possible if not table[n].numeric and table[n].unique and not table[n].lists]
    # NumPy files seldom hold ids, so whole numbers that repeat there are labels.
    suspects = named if table.unnamed and table.path and table.path.suffix in _NUMPY else named + leading[:1]
    return (texts or [name for name in suspects if table[name].repeats <= 0.5])[:1]


def _is_predicted(table: Table, name: str) -> bool:
    """Whole-number labels, such as prices, can be as unique as ids, but predictions follow them."""
    if not table[name].numeric or len(table[name].finite) < 20:
        return False
    for other in [other for other in table.names if table[other].fractional][:5]:
        if len(both := table.filled([name, other])) >= 20:
            ours, theirs = both.T
            if abs(ours.mean() - theirs.mean()) < ours.std() / 2 and correlations(both.T)[0, 1] > 0.3:
                return True
    return False


def _identify(table: Table, names: Sequence[str]) -> bool:
    return pl.DataFrame([table[name].cells.alias(name) for name in names]).is_unique().all()
