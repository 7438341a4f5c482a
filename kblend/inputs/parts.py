"""Split tables into models, and find each model's columns on the test side."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from kblend.errors import KblendError, some
from kblend.inputs.ids import id_columns
from kblend.inputs.meaning import Meaning, same_model
from kblend.inputs.options import Log, Options
from kblend.inputs.predictions import Part, model_columns, sum_to_one
from kblend.inputs.table import Table
from kblend.inputs.targets import free_columns, label_columns
from kblend.inputs.words import unmarked
from kblend.parallel import threaded
from kblend.progress import progress

Group = list[tuple[int, Part]]
Result = TypeVar("Result")


@dataclass
class TestTables:
    """Where the models' test predictions may be."""

    own: dict[str, Table] = field(default_factory=dict)  # by model
    shared: dict[Table, Table] = field(default_factory=dict)  # by OOF table, for all of its models
    spare: list[Table] = field(default_factory=list)  # may have a column with some model's name
    fixed: dict[str, Table] = field(default_factory=dict)  # models that have no OOF predictions


def split(
    tables: Mapping[str, Table],
    ids: Mapping[Table, Sequence[str]],
    free: Mapping[Table, Sequence[str]],
    meaning: Meaning,
    options: Options,
    log: Log,
) -> list[Part]:
    """A part for each model, in the order given. A wide table's models take their columns' names."""
    for name in options.pred:
        if not any(table.find(name) for table in tables.values()):
            next(iter(tables.values())).require(name, "--pred")
    found: list[tuple[str, str, Part]] = []
    ignored: dict[str, None] = {}
    for title, table in tables.items():
        sets = model_columns(table, free[table], meaning, options, lone=len(tables) == 1)
        for key, columns in sets.items():
            wide = len(sets) > 1
            name = (
                (f"{title or 'model'}_{key}" if table.unnamed else unmarked(key) or key)
                if wide or not title
                else title
            )
            found.append((title, key, Part(name or "model", table, ids[table], columns, wide)))
        used = {column for columns in sets.values() for column in columns}
        ignored |= dict.fromkeys(name for name in free[table] if name not in used)
    if ignored and not options.pred:
        log.note(
            "ignored_columns",
            f"Not taken as predictions: {some(ignored, 12)}. To choose the columns, pass --pred.",
        )
    counts = Counter(part.name for _, _, part in found)
    parts = [
        replace(part, name=f"{title}/{key}".lstrip("/")) if part.wide and counts[part.name] > 1 else part
        for title, key, part in found
    ]
    if twice := [name for name, count in Counter(part.name for part in parts).items() if count > 1]:
        raise KblendError(f"More than one model is named {some(twice)}. Rename one of the files or columns.")
    return parts


class TestColumns:
    """Finds models in test tables, looking at each table once."""

    def __init__(self, meaning: Meaning, options: Options, id_names: Sequence[str]) -> None:
        self.meaning, self.options, self.id_names = meaning, options, id_names
        self._known: dict[Table, tuple[list[str], list[str]]] = {}
        self._sets: dict[tuple[Table, bool], dict[str, list[str]]] = {}

    def _roles(self, table: Table) -> tuple[list[str], list[str]]:
        if table not in self._known:
            targets = self.meaning.task.targets
            ids = id_columns(table, self.options, [] if table.unnamed else self.id_names, targets)
            if self._is_whole_array(table):
                ids = [name for name in ids if name in table.index]
            free = free_columns(table, ids, self.options, targets)
            # Saved by the same code as the OOF file, a test file can have a label column full of
            # placeholders.
            labels = label_columns(table, ids, targets, self.options)
            blank = [
                name
                for name in free
                if table[name].empty or (name in labels and len(table[name].distinct) < 2)
            ]
            self._known[table] = ids, [name for name in free if name not in blank] or free
        return self._known[table]

    def find(self, name: str, columns: Sequence[str], table: Table, *, alone: bool) -> Part | None:
        """A model's part of a table, given its columns elsewhere. With `alone`, it is the only model."""
        ids, free = self._roles(table)
        same = table.find_all(columns)
        if not same or not set(same) <= set(free) or (table.unnamed and alone):
            if (table, alone) not in self._sets:
                self._sets[table, alone] = model_columns(
                    table, free, self.meaning, self.options, lone=not alone
                )
            sets = self._sets[table, alone]
            named = [found for key, found in sets.items() if key and same_model(key, name.rpartition("/")[2])]
            if alone and len(sets) > 1 and len(named) != 1:
                raise KblendError(
                    f"{table.label} has several columns that could be the test predictions of {name}: "
                    f"{some(sets, 12)}. Name one with --pred, or save just one, such as the mean over folds."
                )
            if len(named) != 1 and not alone:
                return None
            same = named[0] if len(named) == 1 else next(iter(sets.values()))
        return Part(name, table, ids, same, wide=not alone or len(self._sets.get((table, alone), ())) > 1)

    def _is_whole_array(self, table: Table) -> bool:
        """Whether an array has just the columns that are needed, so that none of them can be an id."""
        names = [name for name in table.names if name not in table.index]
        if not table.unnamed or table.path is not None or not all(table[name].numeric for name in names):
            return False
        both_classes = self.meaning.task.kind == "binary" and len(names) == 2 and sum_to_one(table, names)
        return both_classes or len(names) == self.meaning.width

    def _check_sides(self, oof: Part, test: Part) -> None:
        """Test columns that do not say what they are for must mean what the OOF columns do."""
        task = self.meaning.task
        if len(oof.columns) == len(test.columns) and all(map(same_model, oof.columns, test.columns)):
            return
        both_classes = task.kind == "binary" and len(oof.columns) == 2 and not oof.table.unnamed
        if both_classes and list(test.columns) == [test.table.find(oof.columns[0])]:
            raise KblendError(
                f"{test.source} has only {test.columns[0]}, which scores the class {task.classes[0]}. "
                f"Pass --positive {task.classes[0]}, or save {oof.columns[1]} too."
            )
        option, told = (
            ("--target", self.options.target) if task.targets[1:] else ("--classes", self.options.classes)
        )
        if told or len(test.columns) < 2 or self.meaning.names_columns(test.columns):
            return
        for part in (oof, test):
            saved = [name for name in part.table.names if name in part.columns]
            if saved != list(part.columns) and not all(name[-1:].isdigit() for name in saved):
                raise KblendError(
                    f"Cannot tell which columns of {test.source} ({some(test.columns, 12)}) go with which of "
                    f"{oof.source} ({some(oof.columns, 12)}): those of {part.table.label} are saved in the "
                    f"order {some(saved, 12)}. Give the order of the nameless ones with {option}."
                )

    def pair(self, parts: Sequence[Part], tables: TestTables) -> dict[str, Part]:
        tests = {}
        for part in parts:
            found = None
            if own := tables.own.get(part.name):
                found = self.find(part.name, part.columns, own, alone=True)
            elif shared := tables.shared.get(part.table):
                if (
                    shared.unnamed
                    and part.table.unnamed
                    and part.wide
                    and len(shared.names) != len(part.table.names)
                ):
                    raise KblendError(
                        f"{part.table.label} has {len(part.table.names)} columns, but {shared.label} has "
                        f"{len(shared.names)}. Give both the same columns."
                    )
                found = self.find(part.name, part.columns, shared, alone=not part.wide)
            if found := found or self.search(part.name, part.columns if part.wide else (), tables.spare):
                self._check_sides(part, found)
                tests[part.name] = found
        return tests

    def search(self, name: str, columns: Sequence[str], spare: Sequence[Table]) -> Part | None:
        """The model's columns in a table that may be about something else altogether."""
        found = []
        for table in spare:
            try:
                found.append(None if table.unnamed else self.find(name, columns, table, alone=False))
            except KblendError:
                continue
        parts = [part for part in found if part]
        if len(parts) > 1:
            raise KblendError(
                f"The test predictions of {name} could be in {some(part.source for part in parts)}. "
                f"Choose with --test {name}=PATH."
            )
        return parts[0] if parts else None


def each_table(read: Callable[[Group], Result], parts: Sequence[Part]) -> dict[Table, Result]:
    """Call `read` on several threads, once for each table, with its parts and their positions."""
    groups: dict[Table, Group] = {}
    for at, part in enumerate(parts):
        groups.setdefault(part.table, []).append((at, part))
    with progress("Reading", len(groups)) as advance:

        def counted(group: Group) -> Result:
            result = read(group)
            advance()
            return result

        return dict(zip(groups, threaded(counted, groups.values()), strict=True))
