"""Which columns hold the labels. Names suggest, and values decide."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from kblend.correlation import correlations
from kblend.errors import KblendError, some
from kblend.inputs.ids import sample_ids
from kblend.inputs.options import Options
from kblend.inputs.table import Table, as_text
from kblend.inputs.words import (
    names_aside,
    names_fold,
    names_index,
    names_label,
    names_prediction,
    plain,
    unmarked,
)

Ids = Mapping[Table, Sequence[str]]
# How a target's labels are named beside its predictions. With one target, only the first two are safe.
_LABEL_FORMS = ("{}_true", "true_{}", "{}_actual", "actual_{}", "{}_target", "target_{}", "label_{}", "y_{}")


def free_columns(
    table: Table, ids: Sequence[str], options: Options, targets: Sequence[str] = ()
) -> list[str]:
    """The columns that could hold labels or predictions. A contest's target can be named loss or index."""
    taken = {*ids, *table.index, *options.claimed(table)}
    asked = {table.find(name) for name in (*targets, *options.target, *options.pred)}
    data = [
        n for n in table.names if n not in taken and (n in asked or not (names_index(n) or names_fold(n)))
    ]
    if len(data) == 1 or (table is options.labels and not any(map(names_prediction, data))):
        return data
    return [name for name in data if name in asked or not names_aside(name)]


def sample_columns(options: Options) -> list[str]:
    sample = options.sample
    if sample is None:
        return []
    return value_columns(sample, sample_ids(sample, options))


def value_columns(sample: Table, ids: Sequence[str]) -> list[str]:
    """A sample submission's columns for predictions. A separator at the end of each line makes none."""
    return [n for n in sample.names if n not in ids and not (names_index(n) and sample[n].empty)]


def targets_in_file(table: Table, ids: Ids, tables: Sequence[Table], options: Options) -> list[str]:
    """The label columns of the table that --labels names."""
    free = [name for name in table.names if name not in ids[table] and name not in table.index]
    if options.target:
        if (table.unnamed or len(free) == 1 == len(table.names) - len(table.index)) and len(free) == len(
            options.target
        ):
            return free
        return [table.require(name, "--target") for name in options.target]
    free = free_columns(table, ids[table], options) or free
    if len(free) == 1 or (table.unnamed and table.path is None) or (table.unnamed and not ids[table]):
        return free
    theirs = [name for other in tables for name in free_columns(other, ids[other], options)]
    sampled = {plain(name) for name in sample_columns(options)}
    predicted = {plain(unmarked(name)) for name in theirs if names_prediction(name)}
    shared = {plain(name) for name in theirs}
    one_each = len(free) > 1 and all(
        len(free_columns(t, ids[t], options)) == len(free) and t.unnamed for t in tables
    )
    for found in (
        [name for name in free if plain(name) in sampled],
        [name for name in free if plain(name) in predicted],
        _only([name for name in free if names_label(name)]),
        _only([name for name in free if sum(other.startswith(f"{name}_") for other in set(theirs)) > 1]),
        _shared([name for name in free if plain(name) in shared], tables, ids, options),
        free if table.path is None and one_each else [],
    ):
        if found:
            return found
    raise _which_labels(table, free)


def _only(names: list[str]) -> list[str]:
    return names if len(names) == 1 else []


def _shared(names: list[str], tables: Sequence[Table], ids: Ids, options: Options) -> list[str]:
    """Several shared columns are targets only if the OOF files hold nothing else: else they are features."""
    alone = any(len(free_columns(table, ids[table], options)) == len(names) for table in tables)
    return names if len(names) == 1 or alone else []


def targets_inside(tables: Sequence[Table], ids: Ids, options: Options) -> list[str]:
    """The names of the label columns that the OOF tables hold themselves, or none."""
    if options.target:
        return (
            list(options.target)
            if any(label_columns(t, ids[t], options.target, options) for t in tables)
            else []
        )
    sampled = {plain(name) for name in sample_columns(options)}
    for table in tables:
        free = [name for name in free_columns(table, ids[table], options) if name not in options.pred]
        predicted = {plain(unmarked(name)) for name in free if names_prediction(name)}
        bare = [name for name in free if not names_prediction(name)]
        named = [name for name in bare if names_label(name)]
        if bare == free:  # then the predictions may be under a label's name
            named = [name for name in named if not _differs_by_model(table, name, tables)]
        for found in (
            [name for name in bare if plain(name) in predicted and not _is_hard_twin(name, free)],
            *([name] for name in sorted(named, key=lambda name: "true" not in name.lower())),
            [name for name in bare if plain(name) in sampled],
        ):
            if found and label_columns(table, ids[table], found, options) == found:
                return found
        found = list(dict.fromkeys(unmarked(name) for name in free if names_prediction(name)))
        if len(found) > 1 and any(table.find_all(map(form.format, found)) for form in _LABEL_FORMS):
            return found
    for table in tables:
        if found := _unnamed_labels(table, tables, ids, options):
            return found
    return _misnamed_labels(tables, ids)


def _misnamed_labels(tables: Sequence[Table], ids: Ids) -> list[str]:
    """Labels that are named like a by-product or a prediction, but are the same in every model's file."""
    table, *others = tables
    data = [name for name in table.names if name not in (*ids[table], *table.index) and not names_fold(name)]
    scores = [name for name in data if names_prediction(name)]
    return _only(
        [
            name
            for name in data
            if (names_aside(name) or names_prediction(name) or (name == "index" and table[name].fractional))
            and (rest := [score for score in scores if score != name])
            and all(other.find(name) for other in others)
            and _agreed(table, name, others)
            and _is_related(table, name, rest)
            and not is_own_vote(table, [name], rest)
        ]
    )


def _differs_by_model(table: Table, name: str, tables: Sequence[Table]) -> bool:
    """Whether the files disagree on this column of numbers and on no other."""
    others = [other for other in tables if other is not table and other.find(name)]
    if not others or not table[name].fractional or _agreed(table, name, others):
        return False
    shared = [n for n in table.names if n != name and all(other.find(n) for other in others)]
    return len(shared) == len(table.names) - 1 and all(_agreed(table, n, others) for n in shared)


def _is_hard_twin(name: str, free: Sequence[str]) -> bool:
    """'lgbm' beside 'lgbm_prob' is that model's vote, if another column is named as the label."""
    return not names_label(name) and any(names_label(other) for other in free)


def _unnamed_labels(table: Table, tables: Sequence[Table], ids: Ids, options: Options) -> list[str]:
    """Labels under the contest's own name: the column that the files agree on, or that is no score."""
    free = free_columns(table, ids[table], options)
    bare = [n for n in free if not names_prediction(n) and n not in options.pred and not table[n].empty]
    if len(free) < 2:
        return []
    if others := [other for other in tables if other is not table]:
        found = [name for name in bare if _agreed(table, name, others)]
        if not found and not table.unnamed:  # samples of long shuffled files have few rows in common
            found = _only([name for name in free if all(other.find(name) for other in others)])
            found = [name for name in found if name in bare]
        scored = any(names_prediction(name) or table[name].fractional for name in free if name not in found)
        if not scored and not any(map(names_fold, table.names)):
            return []
    else:
        found = [n for n in bare if not table[n].fractional and any(table[o].fractional for o in free)]
        found = found or (bare if len(bare) < len(free) else [])
    found = [name for name in found if _is_related(table, name, [n for n in free if n not in found])]
    if 1 < len(found) < len(free):
        raise _which_labels(table, found)
    return _only(found)


def _which_labels(table: Table, names: Sequence[str]) -> KblendError:
    return KblendError(
        f"Cannot tell which column of {table.label} holds the labels: {some(names or table.names, 12)}. "
        "Name it with --target."
    )


def _is_related(table: Table, name: str, others: Sequence[str]) -> bool:
    """Whether some column of numbers says anything about this one, as predictions do about labels."""
    column, scores = table[name], [other for other in others if table[other].numeric][:20]
    if len(column.cells) < 50 or not scores:
        return True
    if column.numeric and len(column.distinct) > 10:
        forms = np.nan_to_num(column.values)[None]
    else:
        text = as_text(column.cells)
        forms = np.stack([(text == cell).fill_null(False).to_numpy() for cell in column.distinct[:50]])
    values = np.nan_to_num(np.stack([table[other].values for other in scores]))
    return bool(np.abs(correlations(forms, values)).max() > min(0.3, 4 / np.sqrt(len(column.cells))))


def _agreed(table: Table, name: str, others: Sequence[Table]) -> bool:
    """Whether the other tables that have this column hold the same values in it, in any order."""
    ours = table[name]
    theirs = [other[found] for other in others[:8] if (found := other.find(name))]
    if not theirs or len(ours.distinct) < 2:
        return False
    if not ours.fractional:
        return all(not column.fractional for column in theirs)
    with np.errstate(over="ignore"):
        head = ours.finite[:200].astype(np.float32)
        return all(np.isin(head, column.finite.astype(np.float32)).mean() > 0.9 for column in theirs)


def is_own_vote(table: Table, names: Sequence[str], free: Sequence[str]) -> bool:
    """Whether a column that is named like the labels is just the table's scores, rounded to a class."""
    scores = [table[name].values for name in free if name not in names and table[name].fractional]
    if len(names) > 1 or not scores or table[names[0]].fractional or len(scores[0]) < 50:
        return False
    cells = as_text(table[names[0]].cells)
    if len(scores) == 1:
        ordered = cells.gather(np.argsort(scores[0])).drop_nulls()
        return 2 == ordered.n_unique() == len(ordered.rle())
    pairs = pl.DataFrame({"cell": cells, "best": np.argmax(scores, 0)}).drop_nulls().unique()
    return 1 < pairs.height == pairs["best"].n_unique() == pairs["cell"].n_unique()


def label_columns(table: Table, ids: Sequence[str], targets: Sequence[str], options: Options) -> list[str]:
    """An OOF table's own copy of the labels, in the order of the targets, or none."""
    free = [name for name in free_columns(table, ids, options, targets) if not table[name].empty]
    forms = _LABEL_FORMS if len(targets) > 1 else _LABEL_FORMS[:2]
    guesses = [table.find_all(map(form.format, targets)) for form in ("{}", *forms)]
    if len(targets) == 1:
        guesses += [[name] for name in free if names_label(name)]
    # A column that says it is true outranks one with the target's name, which then holds predictions.
    guesses.sort(
        key=lambda found: not any("true" in name.lower() or "actual" in name.lower() for name in found)
    )
    for found in guesses:
        rest = [name for name in free if name not in found]
        if not found or len(rest) < 1 or not set(found) <= set(free) or set(found) & set(options.pred):
            continue
        chances = all(
            table[n].fractional and 0 <= table[n].finite.min() <= table[n].finite.max() <= 1 for n in found
        )
        if chances and not any(table[name].fractional for name in rest):
            continue
        if len(rest) >= len(found):
            return found
    return []
