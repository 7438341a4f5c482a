"""A pool from files."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from kblend.errors import KblendError, some, suggestion, unknown
from kblend.files.pairing import key, model_names, nearby_tests, pair, side, stray
from kblend.files.paths import expand, named_and_plain, one_file, without_outputs
from kblend.files.read import SUFFIXES, holds_both_sides, open_table, stem
from kblend.inputs.build import Builder
from kblend.inputs.memory import as_table
from kblend.inputs.options import Log, Options, class_list, several
from kblend.inputs.parts import TestTables
from kblend.inputs.predictions import Part
from kblend.inputs.roles import Roles
from kblend.inputs.table import Table
from kblend.inputs.words import unmarked
from kblend.pool import Pool


def load(
    paths: Any,
    *,
    test: Any = None,
    labels: Any = None,
    target: Any = None,
    id: Any = None,
    pred: Any = None,
    classes: Any = None,
    positive: Any = None,
    folds: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    test_features: Any = None,
    scale: str | None = None,
    no_header: bool = False,
    sample: Any = None,
    keep: Any = (),
    fixed: Any = (),
) -> Pool:
    """Read OOF and test predictions, pair them, align their rows and check them.

    `paths` and `test` are files, folders or globs; `test` also takes "NAME=PATH" or a dict.
    `labels`, `sample`, `features` and `test_features` are files. `folds`, `groups`, `time` and
    `sample_weight` name a column or a file, and `folds` can be a count.
    `keep` names models to blend although a check would leave them out.
    `fixed` names test files without OOF predictions that join at a fixed weight.
    """
    files = Files(no_header)
    is_count = isinstance(folds, Integral) or (isinstance(folds, str) and folds.lstrip("-").isdecimal())
    options = Options(
        labels=files.aside(labels, "--labels"),
        sample=files.sample(sample),
        target=several(target),
        id=several(id),
        pred=several(pred),
        classes=class_list(classes),
        positive=positive,
        folds=int(folds) if is_count else files.column_or_file(folds, "--folds"),
        groups=files.column_or_file(groups, "--groups"),
        time=files.column_or_file(time, "--time"),
        sample_weight=files.column_or_file(sample_weight, "--sample-weight"),
        features=files.aside(features, "--features"),
        test_features=files.aside(test_features, "--test-features"),
        scale=scale,
        keep=several(keep),
    )
    return _Loader(files, options, test, several(fixed)).load(several(paths))


class Files:
    """Opens each file once, and remembers which."""

    def __init__(self, no_header: bool) -> None:
        self.no_header = no_header
        self.seen: dict[Path, None] = {}
        self._tables: dict[tuple[Path, bool | None, str], Table] = {}

    def open(self, path: Path, side: str = "oof", *, header: bool | None = True) -> Table:
        header = header and not self.no_header
        self.seen[path.resolve()] = None
        known = (path.resolve(), header, side if holds_both_sides(path) else "")
        if known not in self._tables:
            self._tables[known] = open_table(path, header=header, side=side)
        return self._tables[known]

    def aside(self, given: Any, option: str) -> Table | None:
        """A table beside the predictions. It can have a header where they have none."""
        if given is None:
            return None
        if not isinstance(given, str | os.PathLike):
            return as_table(option.lstrip("-"), given)
        return self.open(one_file(given, option), header=None)

    def sample(self, given: Any) -> Table | None:
        if isinstance(given, str | os.PathLike):
            return self.open(one_file(given, "--sample"))
        return self.aside(given, "--sample")

    def column_or_file(self, given: Any, option: str) -> Table | str | None:
        if isinstance(given, str) and not os.path.isfile(given) and not given.lower().endswith(SUFFIXES):
            return given
        return self.aside(given, option)


class _Loader:
    def __init__(self, files: Files, options: Options, test: Any, fixed: Sequence[str]) -> None:
        self.files, self.options, self.fixed, self.log = files, options, fixed, Log()
        self.asked = {*fixed, *options.keep}
        self.named, plain = named_and_plain(test)
        self.search = not plain  # look for test files beside the OOF files
        self.tests = self._predictions(expand(plain, "--test"))
        self.nearby: list[Path] = []
        self.summaries: list[Path] = []

    def load(self, items: Sequence[Any]) -> Pool:
        paths = self._predictions(expand(items))
        elsewhere = {path.resolve() for path in (*self.tests, *self.named.values())}
        paths = [path for path in paths if path.resolve() not in elsewhere or holds_both_sides(path)]
        if not paths and not elsewhere:
            raise KblendError("There are no predictions among the files. Name OOF or submission files.")
        oofs, roles = self._oof_files(paths)
        self.tests += [path for path in paths if path not in oofs.values() and path not in self.summaries]
        pool = Pool.__new__(Pool)
        names = [*oofs, *model_names(self.tests).values()]
        keep = tuple(n for n in self.options.keep if n in names or n not in map(stem, self.tests))
        builder = Builder(pool, replace(self.options, keep=keep), self.log, headed=not self.files.no_header)
        if oofs:
            tables = {name: self.files.open(path) for name, path in oofs.items()}
            builder.labelled(tables, lambda parts: self._find_tests(oofs, parts), roles)
            self._name_unused(pool, builder)
        else:
            tests = {
                self._given_name(path, name): path for path, name in model_names(self.tests).items()
            } | self.named
            builder.unlabelled({name: self.files.open(path, "test") for name, path in tests.items()})
        pool.findings = tuple(self.log.findings)
        inputs = (*self.files.seen, *(path.resolve() for path in self.tests))
        pool.layout = replace(pool.layout, inputs=tuple(dict.fromkeys(inputs)))
        return pool

    def _given_name(self, path: Path, name: str) -> str:
        """The user may call a submission by its whole stem."""
        return stem(path) if stem(path) in self.fixed and name not in self.fixed else name

    def _predictions(self, paths: list[Path]) -> list[Path]:
        """The files that hold predictions. Labels and folds that a glob caught are put to their own use."""
        given = set(self.files.seen)
        kept = []
        for path in without_outputs(paths, self.asked, self.log):
            kind = None if len(paths) == 1 or {stem(path), unmarked(stem(path))} & self.asked else stray(path)
            if not kind and (
                path.resolve() not in given or len(paths) == 1 or side(path) == "oof" or self._is_sample(path)
            ):
                kept.append(path)
            elif path.resolve() in given:
                continue
            elif kind in ("labels", "folds") and getattr(self.options, kind) is None:
                found: dict[str, Any] = {kind: self.files.aside(path, f"--{kind}")}
                self.options = replace(self.options, **found)
                self.log.warn(
                    "stray", f"{path} is by its name the {kind} and not a model, so it was used as --{kind}."
                )
            else:
                self.files.seen[path.resolve()] = None
                advice = " To follow its format, pass it as --sample." if kind == "sample" else ""
                self.log.warn(
                    "stray", f"{path} is by its name not a model's predictions, so it was not read.{advice}"
                )
        return kept

    def _is_sample(self, path: Path) -> bool:
        """A real submission can serve as the sample and still be one of the models."""
        sample = self.options.sample
        return sample is not None and sample.path is not None and sample.path.resolve() == path.resolve()

    def _oof_files(self, paths: list[Path]) -> tuple[dict[str, Path], Roles | None]:
        sides = {path: "oof" if holds_both_sides(path) else side(path) for path in paths}
        marked = [path for path in paths if sides[path] in ("oof", "validation")]
        oof_keys = {key(path) for path in paths if sides[path] not in ("test", "prediction")}
        unsure = [
            p
            for p in paths
            if sides[p] == "unmarked" or (sides[p] == "prediction" and not marked and key(p) not in oof_keys)
        ]
        sure = "oof" in sides.values()
        if sure:
            rows, keys = max(self.files.open(path).rows for path in marked), set(map(key, marked))
            unsure = [
                p for p in unsure if key(p) not in keys and abs(self.files.open(p).rows - rows) <= rows / 20
            ]
        chosen = self._without_summaries(
            [
                path
                for path in paths
                if path in marked or (path in unsure and not self._is_fixed(path, unsure + marked))
            ]
        )
        if not chosen and (self.options.labels is not None):
            raise KblendError(
                f"There are labels, but {some(paths or self.tests)} are by their names test predictions. "
                "Give OOF files, named like oof_lgbm.csv; or drop --labels to blend submissions."
            )
        oofs = {name: path for path, name in model_names(chosen).items()}
        roles = Roles([self.files.open(oofs[name]) for name in sorted(oofs)], self.options) if oofs else None
        if roles is None or not (sure or roles.targets or (self.tests and not self.search)):
            return {}, None
        return oofs, roles

    def _is_fixed(self, path: Path, others: Sequence[Path]) -> bool:
        """Whether this is a public submission with a fixed weight, and not an OOF file that is given one."""
        if not {stem(path), unmarked(stem(path))} & set(self.fixed):
            return False
        rows = [self.files.open(other).rows for other in others if other != path]
        return (
            bool(rows)
            and abs(self.files.open(path).rows - statistics.median(rows)) > statistics.median(rows) / 20
        )

    def _without_summaries(self, paths: list[Path]) -> list[Path]:
        """Drop small tables about the models, such as oof_correlations.csv."""
        tables = {path: self.files.open(path) for path in paths}
        longest = max(tables.values(), key=lambda table: table.rows, default=None)
        if longest is None:
            return paths
        small = [
            path
            for path, table in tables.items()
            if table.rows < min(longest.rows / 5, 200 + len(paths))
            and not table.unnamed
            and not set(table.names) & set(longest.names) - {"", "fold"}
        ]
        if small:
            self.log.warn("stray", f"{some(small)}: too few rows to be predictions, so not read.")
            self.summaries = small
        return [path for path in paths if path not in small]

    def _find_tests(self, oofs: dict[str, Path], parts: Sequence[Part]) -> TestTables:
        open_ = self.files.open
        given = {path.resolve(): path for path in self.tests}
        used = {*given, *(path.resolve() for path in self.named.values())}
        aside = [
            t.path.resolve()
            for t in (self.options.labels, self.options.features, self.options.test_features)
            if t and t.path
        ]
        self.nearby = (
            [
                p
                for p in nearby_tests(list(oofs.values()))
                if p.resolve() not in used and p.resolve() not in aside
            ]
            if self.search
            else []
        )
        names = {part.name for part in parts}
        found = TestTables()
        for name, path in self.named.items():
            if name in names:
                found.own[name] = open_(path, "test")
            elif name in oofs:
                found.shared[open_(oofs[name])] = open_(path, "test")
            elif name in self.fixed:
                found.fixed[name] = open_(path, "test")
            else:
                raise KblendError(f"--test {name}={path}: {unknown('model', name, sorted(names))}")
        waiting = {name: path for name, path in oofs.items() if name not in self.named}
        pairs = {name: path for name, path in waiting.items() if holds_both_sides(path)}
        candidates = [*self.tests, *self.nearby]
        pairs |= pair(
            {name: path for name, path in waiting.items() if name not in pairs}, candidates, self.tests
        )
        free = [path for path in candidates if path not in pairs.values()]
        # A wide table's models are paired as if each had a file of its own beside it.
        columns = {
            p.name: p.table.path.with_name(f"oof_{p.name.replace('/', '_')}.csv")
            for p in parts
            if p.wide and p.table.path and p.name not in self.named
        }
        singles = pair(
            columns, [path for path in candidates if key(path) in map(key, columns.values())], self.tests
        )
        found.own |= {name: open_(path, "test") for name, path in singles.items()}
        free = [path for path in free if path not in singles.values()]
        for path, name in model_names([path for path in free if path in self.tests]).items():
            if (name := self._given_name(path, name)) in self.fixed and name not in names:
                found.fixed[name] = open_(path, "test")
                free.remove(path)
        if (
            len(oofs) == 1 == len(waiting)
            and not pairs
            and not singles
            and not self.search
            and len(free) == 1
        ):
            pairs = dict.fromkeys(waiting, free.pop())
        found.shared |= {
            open_(oofs[name]): open_(path, "test")
            for name, path in pairs.items()
            if path not in singles.values()
        }
        if any(
            part.name not in found.own and (part.wide or part.table not in found.shared) for part in parts
        ):
            found.spare = [
                table for path in free if (path in self.tests or not key(path)) and (table := self._try(path))
            ]
        return found

    def _try(self, path: Path) -> Table | None:
        try:
            return self.files.open(path, "test")
        except KblendError:
            return None

    def _name_unused(self, pool: Pool, builder: Builder) -> None:
        used = {part.table.path.resolve() for part in builder.tests.values() if part.table.path}
        fixed = {model.test_source for model in pool.models if model.oof_source is None}
        unpaired = [model.name for model in pool.models if model.test_source is None]
        if pool.test is None and not self.search:
            raise KblendError(
                f"None of the test files ({some(self.tests)}) is named after a model ({some(unpaired)}). "
                "Pair them with --test NAME=PATH."
            )
        unused = [
            p
            for p in (*self.tests, *(self.nearby if unpaired else ()))
            if p.resolve() not in used and str(p) not in fixed and not self._is_sample(p)
        ]
        if not unused:
            return
        advice = "To add one at a fixed weight, pass --weights NAME=WEIGHT."
        if unpaired:
            by_name = {unmarked(stem(path)): path for path in unused}
            near = [
                (model, path)
                for model in unpaired
                for name, path in by_name.items()
                if suggestion(model, [name]) or (name and model.lower().startswith(name.lower()))
            ]
            model, path = near[0] if near else ("NAME", Path("PATH"))
            advice = f"If one belongs to a model, pair them, as in --test {model}={path}."
        self.log.warn("unused_test", f"No OOF file goes with {some(unused, 10)}, so not used. {advice}")
