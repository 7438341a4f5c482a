"""The shape of a submission: its header, its ids and its spelling of labels."""

import gzip
import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from kblend.errors import KblendError, some
from kblend.inputs.meaning import Meaning, column_sets, in_natural_order
from kblend.inputs.predictions import Part
from kblend.inputs.table import Column, Table
from kblend.inputs.targets import value_columns
from kblend.inputs.words import is_boolean, token, words
from kblend.task import Array, Form, Label, Task

Holds = Literal["anything", "labels", "lists"]
_STYLES: tuple[Callable[[str], str], ...] = (str, str.lower, str.upper, str.title)


@dataclass(frozen=True)
class Shape:
    """The columns of a submission. Plain data, which a saved blend keeps."""

    header: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # those for predictions, in the order of the task's
    sample: str | None = None  # the name of the sample submission, if the shape is its and cannot change
    holds: Holds = "anything"
    spellings: list[list[str]] = field(
        default_factory=list
    )  # labels as seen in files, the best authority first
    headed: bool = True

    @classmethod
    def of_sample(
        cls, sample: Table, ids: Sequence[str], meaning: Meaning, seen: list[list[str]], headed: bool
    ) -> "Shape":
        names = value_columns(sample, ids)
        columns = _ordered(sample, names, meaning)
        cells = [sample[name] for name in columns]
        one_for_many = meaning.task.kind == "multiclass" and len(columns) == 1
        holds: Holds = "labels" if one_for_many or not all(column.numeric for column in cells) else "anything"
        if cells[0].lists and not all(meaning.position(cell) >= 0 for cell in cells[0].distinct):
            holds = "lists"
        return cls(
            sample.names, list(ids), columns, Path(sample.label).name, holds, [spelling(cells), *seen], headed
        )

    @classmethod
    def of_tests(
        cls, parts: Sequence[Part], first: Table, ids: Sequence[str], seen: list[list[str]], headed: bool
    ) -> "Shape":
        """The test files' own columns, if they agree on names that could be a contest's."""
        named = [part for part in parts if not part.table.unnamed or not headed]
        model = next((part for part in named if part.table is first), None)
        if model is None or any(
            part.wide or part.table.find_all(model.columns) != list(part.columns) for part in named
        ):
            return cls(list(ids), list(ids), [], spellings=seen, headed=headed)
        columns = list(model.columns)
        suffix = first.path.suffix.lower() if first.path else ""
        if suffix == ".npz" or all(name == "pred" or name.startswith("pred_") for name in columns):
            columns = []
        header = [name for name in first.names if name in ids or name in columns]
        if suffix in (".parquet", ".pq"):  # pandas saves its index last
            header.sort(key=lambda name: name not in ids)
        return cls(header, list(ids), columns, spellings=seen, headed=headed)


def spelling(columns: Sequence[Column]) -> list[str]:
    """The labels that columns show, if they hold labels."""
    if any(column.fractional or column.lists for column in columns):
        return []
    return sorted({cell for column in columns for cell in column.distinct})[:50]


def _ordered(sample: Table, names: list[str], meaning: Meaning) -> list[str]:
    """The sample's columns in the order of the task's classes or targets."""
    task = meaning.task
    if len(names) == 1 == len(task.targets):
        return names
    by_class = task.kind in ("binary", "multiclass")
    wanted = task.classes if by_class else task.targets
    if len(names) == len(wanted):
        if sets := meaning.by_class(names) if by_class else column_sets(names, wanted):
            return next(iter(sets.values()))
        # Label encoders number the classes in the order of their names.
        coded = (
            by_class and task.classes == tuple(range(len(names))) and all(sample[n].numeric for n in names)
        )
        if all(name[-1:].isdigit() for name in names) or (
            coded and names == sorted(names) and len(names) > 2
        ):
            return in_natural_order(names)
        if not by_class and all(target.removeprefix("target_").isdigit() for target in task.targets):
            return names
    raise KblendError(
        f"The sample submission {sample.label} has the columns {some(names, 12) or '(none)'} beside its "
        f"ids, but the predictions are for {some(wanted, 12)}. Check --sample and --id, or "
        + (
            "name the classes in the labels' order with --classes."
            if by_class
            else "name the targets with --target."
        )
    )


@dataclass(frozen=True, eq=False)
class Layout:
    shape: Shape = field(default_factory=Shape)
    ids: pl.DataFrame | None = None
    codes: tuple[Label, ...] = ()
    inputs: tuple[Path, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # how the test tables were read

    @property
    def holds(self) -> Holds:
        return self.shape.holds

    def check(self, form: Form, task: Task) -> None:
        """Raise unless values of this form can be written."""
        self._columns(form, task)
        if form in ("labels", "lists"):
            self._spelled(task)

    def write(self, path: str | os.PathLike[str], values: Array, form: Form, task: Task) -> None:
        """Write (rows, columns) values straight to `path`, in the format that its suffixes name."""
        frame = self._frame(np.asarray(values).reshape(len(values), -1), form, task)
        path = Path(path)
        suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] or [""]
        options: dict[str, Any] = {
            "separator": "\t" if ".tsv" in suffixes else ",",
            "include_header": self.shape.headed,
        }
        try:
            with path.open("wb") as file:
                if suffixes[-1] in (".parquet", ".pq"):
                    frame.with_columns(
                        _lossless(frame[name]) for name in self.shape.ids if name in frame
                    ).write_parquet(file)
                elif suffixes[-1] == ".gz":  # without a name or a time, so that the bytes repeat
                    file.write(gzip.compress(frame.write_csv(**options).encode(), 6, mtime=0))
                elif suffixes[-1] == ".zip":
                    with zipfile.ZipFile(file, "w") as archive:
                        archive.writestr(
                            zipfile.ZipInfo("submission.csv"),
                            frame.write_csv(**options),
                            zipfile.ZIP_DEFLATED,
                        )
                else:
                    frame.write_csv(file, **options)
        except pl.exceptions.PolarsError as error:  # how polars reports a full disk for Parquet
            raise OSError(str(error)) from error

    def to_json(self, relative_to: Path) -> dict[str, Any]:
        """What a saved blend keeps to read and write new test files alike, with relative paths."""

        def portable(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: portable(value) for key, value in item.items()}
            if isinstance(item, list | tuple):
                return [portable(value) for value in item]
            if not isinstance(item, Path):
                return item
            try:
                return Path(os.path.relpath(item.resolve(), relative_to.resolve())).as_posix()
            except ValueError:  # on another drive
                return item.name

        return portable({"shape": asdict(self.shape), "codes": self.codes, "reading": self.reading})

    def _columns(self, form: Form, task: Task) -> list[str]:
        shape = self.shape
        by_class = form == "scores" and task.kind == "multiclass"
        names = [str(label) for label in task.classes] if by_class else list(task.targets)
        both_classes = form == "scores" and task.kind == "binary" and len(shape.columns) == 2
        fits = len(shape.columns) == len(names) or both_classes
        if shape.sample is None:
            return (
                shape.columns if fits else [f"{name}_pred" if name in shape.ids else name for name in names]
            )
        if form in ("scores", "numbers") and shape.holds != "anything":
            raise KblendError(
                f"The sample submission {shape.sample} holds {shape.holds}, but this blend gives {form}. "
                "Choose a --metric for labels, such as accuracy or map@3, or --method vote; or drop "
                "--sample."
            )
        if not fits:
            raise KblendError(
                f"The sample submission {shape.sample} has the columns {some(shape.columns, 12)}, but this "
                f"blend gives {form} in {len(names)}. Choose a --metric for probabilities, such as logloss, "
                "or drop --sample."
            )
        if form == "scores" and task.kind == "binary" and len(shape.columns) == 1:
            name, other = shape.columns[0], task.classes[0]
            if name not in task.targets and [token(w) for w in words(name)[-1:]] == [token(other)]:
                raise KblendError(
                    f"The sample submission {shape.sample} has the column {name}, but the blend scores the "
                    f"class {task.classes[1]}. Pass --positive {other}, or --target {name} if that is the "
                    "target's name."
                )
        return shape.columns

    def _spelled(self, task: Task) -> list[str]:
        own = [token(label) if isinstance(label, float) else str(label) for label in task.classes]
        tokens = [token(label) for label in own]
        for at, seen in enumerate(self.shape.spellings):
            if not seen:
                continue
            from_sample = at == 0 and self.shape.sample is not None
            shown = {token(cell) for cell in seen}
            booleans = all(map(is_boolean, seen))
            numbers = not booleans and all(cell.lstrip("-").isdecimal() for cell in shown)
            choices = [own]
            if booleans or numbers:
                codes = [*map(token, self.codes), *tokens[len(self.codes) :]]
                if (
                    from_sample
                    and shown <= {"0", "1"}
                    and not set(codes) & {"0", "1"}
                    and task.kind in ("binary", "multilabel")
                ):
                    codes = (
                        ["0", "1", *tokens[2:]]
                        if booleans or not tokens[0].lstrip("-").isdecimal()
                        else codes
                    )
                if numbers and shown & set(codes) and not set(seen) <= set(own):
                    return codes
                choices.append([{"0": "False", "1": "True"}.get(code, code) for code in codes])
            for choice in choices:
                for style in _STYLES:
                    if set(seen) <= set(styled := [style(label) for label in choice]) and len(
                        set(styled)
                    ) == len(own):
                        return styled
            if from_sample and not numbers and self.holds != "lists" and not isinstance(task.classes[0], str):
                raise KblendError(
                    f"The sample submission {self.shape.sample} holds {some(seen)}, but the labels are "
                    f"{some(task.classes, 12)}. Give --classes the labels' names in that order."
                )
        return own

    def _frame(self, values: Array, form: Form, task: Task) -> pl.DataFrame:
        names = self._columns(form, task)
        if self.ids is not None and len(values) != self.ids.height:
            raise KblendError(
                f"There are {len(values):,} predictions for {self.ids.height:,} ids. Nothing was written."
            )
        if not np.isfinite(values).all():
            count = np.count_nonzero(~np.isfinite(values).all(1))
            raise KblendError(
                f"The blend is NaN or infinite in {count:,} rows. Try another --method, such as mean."
            )
        if form in ("labels", "lists"):
            spelled = pl.Series([*self._spelled(task), None], dtype=pl.String)
            columns = [
                spelled.gather(np.where(p < 0, len(task.classes), p).astype(np.intp)) for p in values.T
            ]
            if form == "lists":
                items = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
                columns = [
                    items.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
                ]
            else:
                columns = [_lossless(column) for column in columns]
        else:
            values = values.astype(float) + 0.0  # -0.0 becomes 0.0
            if len(names) == 2 and values.shape[1] == 1:
                values = np.hstack([1 - values, values])
            whole = form == "numbers" and (values == np.round(values)).all() and np.abs(values).max() < 2**53
            columns = [pl.Series(column.astype(np.int64) if whole else column) for column in values.T]
        found = dict(zip(names, columns, strict=True))
        ids = {} if self.ids is None else dict(zip(self.shape.ids, self.ids, strict=True))
        order = self.shape.header if names == self.shape.columns else [*ids, *names]
        cells = ids | found
        return pl.DataFrame([cells[name].alias(name) for name in order if name in cells])


def _lossless(text: pl.Series) -> pl.Series:
    """Whole numbers as numbers, for formats with types, if that changes no spelling."""
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text) else text
