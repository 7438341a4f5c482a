"""What submissions hold, when there are no labels to say."""

from collections.abc import Mapping, Sequence

import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.ids import shared_ids
from kblend.inputs.meaning import Meaning, arranged, distinct_labels
from kblend.inputs.options import Log, Options
from kblend.inputs.parts import split
from kblend.inputs.predictions import Part, likeliest, sum_to_one
from kblend.inputs.table import Table
from kblend.inputs.targets import free_columns, sample_columns
from kblend.inputs.words import is_boolean, names_prediction, token
from kblend.parallel import threaded
from kblend.task import Kind, Task


def submissions(tables: Mapping[str, Table], options: Options, log: Log) -> tuple[list[Part], Meaning]:
    ordered = [tables[name] for name in sorted(tables)]
    ids = shared_ids(ordered, options)
    free = {table: free_columns(table, ids[table], options) for table in ordered}
    targets = _targets(ordered, free, options)
    texts = [table[name] for table in ordered for name in free[table] if not table[name].numeric]
    guess = Meaning(Task("labels" if len(texts) == sum(map(len, free.values())) else "scores", targets))
    parts = split(tables, ids, free, guess, options, log)
    if len(tables) > 1 and not options.pred:
        for part in parts:
            if part.wide and sum_to_one(part.table, free[part.table]):
                raise KblendError(
                    f"{part.table.label} has a column for each class ({some(free[part.table])}), but other "
                    "files have one column. Name the column to use with --pred, or give all files the same "
                    "columns."
                )
    return parts, _meaning(parts, targets, options)


def _targets(tables: Sequence[Table], free: Mapping[Table, list[str]], options: Options) -> tuple[str, ...]:
    """The columns of a submission. A lone table with several columns is a table of models."""
    first = min(tables, key=lambda table: (len(free[table]), table.unnamed))
    names = [found for name in options.pred or options.target if (found := first.find(name))] or free[first]
    sampled = sample_columns(options)
    if options.target and not options.pred:
        names = (
            [first.require(name, "--target") for name in options.target]
            if len(free[first]) > 1
            else list(options.target)
        )
    elif len(names) > 1 and any(map(names_prediction, names)) and not first.find_all(sampled):
        names = likeliest(first, names, Meaning(Task("scores")))
    if len(names) > 1:
        lone = len(tables) == 1 and not options.target and not sum_to_one(first, names) and len(sampled) < 2
        if not lone and (len(sampled) != 1 or sum_to_one(first, names)):
            return tuple(sampled if first.unnamed and len(sampled) == len(names) else names)
    if (
        len(names) == 1
        and not first.unnamed
        and (options.target or all(free[t] == names for t in tables if not t.unnamed))
    ):
        return (names[0],)
    return (sampled[0] if len(sampled) == 1 else "target",)


def _meaning(parts: Sequence[Part], targets: tuple[str, ...], options: Options) -> Meaning:
    columns = [(part, part.table[name]) for part in parts for name in part.columns]
    sample = options.sample
    wanted = [] if sample is None else [sample[name] for name in sample_columns(options)]
    texts = [column for column in (*(column for _, column in columns), *wanted) if not column.numeric]
    scores = [part for part, column in columns if column.fractional]
    held = [part for part, column in columns if not column.numeric and not column.boolean]
    if scores and held:
        raise KblendError(
            f"{held[0].source} holds text, but {scores[0].source} holds scores. Without labels they cannot "
            "be blended: give files of one kind, or name the column with --pred."
        )
    if scores or not (texts or options.classes):
        if options.classes or options.positive is not None:
            raise KblendError(
                "Scores without labels are blended column for column. Drop --classes and --positive."
            )
        return Meaning(Task("scores", targets))
    kind: Kind = "lists" if len(targets) == 1 and any(column.lists for _, column in columns) else "labels"

    def seen(part: Part) -> pl.Series:
        cells = pl.concat(part.table.read(dict.fromkeys(part.columns, "text")).values()).unique().drop_nulls()
        return cells.str.extract_all(r"\S+").list.explode().unique() if kind == "lists" else cells

    each = threaded(seen, parts)
    found = distinct_labels(each)
    if isinstance(found[0], str):
        found = _one_spelling([set(cells) for cells in each], parts)
    return Meaning(
        Task(kind, targets, arranged(found, options.classes, options.positive, "the files").task.classes)
    )


def _one_spelling(each: list[set[str]], parts: Sequence[Part]) -> tuple[str, ...]:
    """'Low' in one file and 'low' in another are one label. In the same file they are two."""
    coded = [all(token(cell).isdecimal() or is_boolean(cell) for cell in cells) for cells in each]
    if (
        any(coded)
        and not all(coded)
        and not set.intersection(each[coded.index(True)], each[coded.index(False)])
    ):
        raise KblendError(
            f"{parts[coded.index(True)].source} holds {some(sorted(each[coded.index(True)]), 3)}, but "
            f"{parts[coded.index(False)].source} holds {some(sorted(each[coded.index(False)]), 3)}. Spell "
            "the labels alike."
        )
    if any(len(set(map(token, cells))) < len(cells) for cells in each):
        return tuple(sorted(set().union(*each)))
    ordered = sorted(range(len(each)), key=lambda at: parts[at].name, reverse=True)
    return tuple(sorted({token(cell): cell for at in ordered for cell in each[at]}.values()))
