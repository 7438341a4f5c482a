"""A pool from files."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from kblend.errors import KblendError, some
from kblend.files.opened import Files
from kblend.files.pairing import key, model_names, side, stray
from kblend.files.partners import Partners, submission_names
from kblend.files.paths import expand, named_and_plain, without_outputs
from kblend.files.read import holds_both_sides, stem
from kblend.inputs.build import Builder
from kblend.inputs.options import Log, Options, class_list, several
from kblend.inputs.roles import Roles
from kblend.inputs.table import Table
from kblend.inputs.targets import sample_columns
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
        sample=files.aside(sample, "--sample"),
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
    return _Loader(files, options, several(fixed)).load(several(paths), test)


class _Loader:
    def __init__(self, files: Files, options: Options, fixed: Sequence[str]) -> None:
        self.files, self.options, self.fixed, self.log = files, options, fixed, Log()

    def load(self, items: Sequence[Any], test: Any) -> Pool:
        named, plain = named_and_plain(test)
        tests = self._predictions(expand(plain, "--test"))
        elsewhere = {path.resolve() for path in (*tests, *named.values())}
        paths = self._predictions(expand(items))
        paths = [path for path in paths if path.resolve() not in elsewhere or holds_both_sides(path)]
        if not paths and not elsewhere:
            raise KblendError("There are no predictions among the files. Name OOF or submission files.")
        if not elsewhere and [stray(path) for path in paths] == ["sample"] and not self.options.keep:
            raise KblendError(
                f"{paths[0]} is by its name a sample submission, and there is no other file. Name the "
                "predictions, as in 'runs/*/*.csv'."
            )
        likely, sure = self._likely_oof(paths)
        oofs = {name: path for path, name in model_names(self._without_summaries(likely)).items()}
        tables = {name: self.files.open(path) for name, path in oofs.items()}
        roles = Roles([tables[name] for name in sorted(tables)], self.options) if tables else None
        if roles is None or not (sure or plain or roles.targets):
            roles, tests = (
                None,
                tests + [path for path in paths if path not in likely or path in oofs.values()],
            )
        else:
            tests += [path for path in paths if path not in likely]
        if roles is None and self.options.labels is not None:
            raise KblendError(
                f"There are labels, but {some(tests)} are by their names test predictions. "
                "Give OOF files, named like oof_lgbm.csv; or drop --labels to blend submissions."
            )
        # An earlier submission is asked for by its file's name, which need not be a model's.
        keep = tuple(
            name for name in self.options.keep if name not in map(stem, (*paths, *tests)) or name in oofs
        )
        pool = Pool.__new__(Pool)
        builder = Builder(pool, replace(self.options, keep=keep), self.log, headed=not self.files.no_header)
        if roles is None:
            chosen = submission_names(tests, self.fixed) | named
            builder.unlabelled({name: self.files.open(path, "test") for name, path in chosen.items()})
        else:
            partners = Partners(self.files, oofs, tests, named, self.fixed, search=not plain)
            builder.labelled(tables, partners.find, roles)
            partners.name_unused(pool, builder.tests.values(), self.log)
        pool.findings = tuple(self.log.findings)
        inputs = (*self.files.seen, *(path.resolve() for path in tests))
        pool.layout = replace(pool.layout, inputs=tuple(dict.fromkeys(inputs)))
        return pool

    def _predictions(self, paths: list[Path]) -> list[Path]:
        """The files that hold predictions. Labels and folds that a glob caught are put to their own use."""
        asked, kept = {*self.fixed, *self.options.keep}, []
        for path in without_outputs(paths, asked, self.log):
            kind = None if _is_among(path, asked) else stray(path)
            if len(paths) == 1:
                kept.append(path)
            elif path.resolve() in self.files.beside:
                kept += [path] if not kind and self._is_also_a_model(path) else []
            elif kind is None:
                kept.append(path)
            elif kind in ("labels", "folds") and getattr(self.options, kind) is None:
                found: dict[str, Any] = {kind: self.files.aside(path, f"--{kind}")}
                self.options = replace(self.options, **found)
                self.log.warn("stray", f"{path} is by its name the {kind}, so it was used as --{kind}.")
            else:
                self.files.seen[path.resolve()] = None
                advice = (
                    "it as --sample to follow its format"
                    if kind == "sample"
                    else f"--keep {stem(path)} if it is one"
                )
                self.log.warn("stray", f"{path} is by its name no model, so it was not read. Pass {advice}.")
        return kept

    def _is_also_a_model(self, path: Path) -> bool:
        """An OOF file can serve as the labels, and a real submission as the sample."""
        sample = self.options.sample
        if sample is not None and sample.path is not None and sample.path.resolve() == path.resolve():
            return any(len(sample[name].distinct) > 1 for name in sample_columns(self.options))
        return side(path) == "oof"

    def _likely_oof(self, paths: list[Path]) -> tuple[list[Path], bool]:
        """The files that hold OOF predictions if any do, and whether a name says for sure that some do."""
        sides = {path: "oof" if holds_both_sides(path) else side(path) for path in paths}
        marked = {path for path in paths if sides[path] in ("oof", "validation")}
        bare = [path for path in paths if sides[path] == "unmarked"]
        if not marked:  # pred_x.csv is OOF unless it has x.csv beside it
            keys = set(map(key, bare))
            bare += [path for path in paths if sides[path] == "prediction" and key(path) not in keys]
        sure = "oof" in sides.values()
        keys = set(map(key, marked))
        rows = [self.files.open(path).rows for path in (marked if sure else (*marked, *bare))]
        usual = statistics.median_high(rows) if rows else 0

        def is_oof(path: Path) -> bool:
            weighted = _is_among(path, self.fixed)  # which a public submission has to be
            if sure and (weighted or key(path) in keys):
                return False
            return not (sure or weighted) or abs(self.files.open(path).rows - usual) <= usual / 20

        chosen = marked | set(filter(is_oof, bare))
        return [path for path in paths if path in chosen], sure

    def _without_summaries(self, paths: list[Path]) -> list[Path]:
        """Drop small tables about the models, such as oof_correlations.csv."""
        tables = {path: self.files.open(path) for path in paths}

        def is_summary(table: Table) -> bool:
            shared = set(table.names) & set(longest.names) - {"", "fold"}
            return table.rows < min(longest.rows / 5, 200 + len(paths)) and not (table.unnamed or shared)

        if not paths:
            return paths
        longest = max(tables.values(), key=lambda table: table.rows)
        if small := [path for path in paths if is_summary(tables[path])]:
            self.log.warn("stray", f"{some(small)}: too few rows to be predictions, so not read.")
        return [path for path in paths if path not in small]


def _is_among(path: Path, names: Collection[str]) -> bool:
    return stem(path) in names or unmarked(stem(path)) in names
