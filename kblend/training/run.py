"""Train base models on shared folds, and save each as it finishes."""

import os
import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from kblend import metrics, parallel
from kblend.errors import KblendError, some
from kblend.inputs.options import several
from kblend.progress import progress
from kblend.task import Array, Task
from kblend.training.earlier import earlier_file, shared_split
from kblend.training.fitting import Data, Scheme, cross_fit
from kblend.training.kinds import DEFAULT_MODELS
from kblend.training.models import BaseModel, Models, base_models
from kblend.training.result import Trained, TrainingFailed
from kblend.training.roles import Roles, features_of, labels_of, roles_of
from kblend.training.saving import NO_FOLD, check_free, paths_of, save_predictions
from kblend.training.splits import Split, make_split
from kblend.training.tables import Table, table_of

Names = str | Sequence[str] | None


def train(
    train: Any,
    test: Any = None,
    *,
    target: Names = None,
    models: Models = DEFAULT_MODELS,
    task: str | None = None,
    id: Names = None,
    drop: Names = None,
    folds: Any = None,
    holdout: float | None = None,
    groups: Any = None,
    time: Any = None,
    refit: bool | None = None,
    fold_weights: str | Sequence[float] | None = None,
    hard_labels: bool = False,
    directory: str | os.PathLike[str] | None = ".",
    overwrite: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Trained:
    """Make OOF and test predictions for each model, and write them under `directory` unless it is None.

    `train` and `test` are paths, or pandas or polars frames. `models` holds names such as "rf:max_depth=8"
    and scikit-learn estimators, in a list or a dict by name. `folds` is a count, a column or an array;
    `groups` and `time` are a column or an array. The rest are the options of `kblend train`. If a model
    fails, the others are finished and saved before a KblendError is raised.
    """
    if not 0 <= seed < 2**31:
        raise KblendError(f"--seed is {seed}. Give a whole number from 0 to {2**31 - 1}.")
    table, test_table = table_of(train, "training"), None if test is None else table_of(test, "test")
    by_column = {"--folds": folds, "--groups": groups, "--time": time}
    set_aside = _columns(table, {"--target": target, "--drop": drop})
    set_aside += _columns(
        table, {option: name for option, name in by_column.items() if isinstance(name, str)}
    )
    roles = roles_of(table, test_table, _listed(target), _listed(id), set_aside)
    y, classes = labels_of(table, roles.targets, task)
    features, test_features, doubts = features_of(table, test_table, roles.features)
    data = Data(features, y, classes, test_features)
    if hard_labels and classes is None:
        raise KblendError("--hard-labels needs classes, and the target is a number. Drop it, or set --task.")

    asked = base_models(models, classes is not None, seed)
    kept = [] if directory is None or overwrite else _finished(asked, directory, test is not None)
    todo = [model for model in asked if model.name not in kept]
    if folds is None and holdout is None and groups is None and time is None:
        folds = roles.fold
    group_codes, time_codes = _codes(table, groups, "--groups"), _codes(table, time, "--time")
    if folds is not None and not isinstance(folds, int | np.integer):
        folds = _per_row(table, folds, "--folds")
    split = _split(table, roles, data, folds, holdout, group_codes, time_codes, seed)
    if directory is not None:
        for model in todo:
            check_free(model.name, directory, test is not None, overwrite)
            _check_not_input(paths_of(model.name, directory), [train, test])
        if earlier := earlier_file(directory, [model.name for model in todo]):
            how = "exact" if isinstance(folds, np.ndarray) or time is not None else "drawn"
            how = "any" if all(option is None for option in (folds, holdout, groups, time)) else how
            split = shared_split(earlier, table, roles.ids, roles.targets, split, how, group_codes)
    if refit and test is None:
        raise KblendError("--refit is for test predictions. Give a test table, or drop it.")
    # By time, no fold model has seen the latest rows, which are the most like the test rows.
    scheme = Scheme(
        split.forward and fold_weights is None if refit is None else refit, fold_weights, hard_labels
    )
    scheme.check(split)

    problem = data.task(roles.targets)
    labels = pd.DataFrame(y if classes is None else classes[y], columns=roles.targets)
    understood = _understood(
        problem, task is None and labels.dtypes.iloc[0].kind in "iuf", roles, data, split
    )
    scorer = metrics.Scorer(
        metrics.assumed(problem, "anything"), problem.kind == "multiclass", problem.classes
    )
    trained = Trained(
        labels, problem.classes, split.folds, scorer.metric.name, understood, roles.warnings + doubts
    )
    trained.groups, trained.time, trained.kept = group_codes, time_codes, kept
    trained.ids, trained.test_ids = _ids(table, roles), _ids(test_table, roles)
    if kept:
        trained.warnings.append(f"Kept the earlier files of {some(kept)}. Add --overwrite to fit again.")
    held = split.folds != NO_FOLD
    with parallel.workers(jobs, scheduler):
        for model in todo:
            if not _fit(model, data, split, scheme, trained):
                continue
            trained.scores[model.name] = scorer(y[held], trained.oof[model.name][held])
            if directory is not None:
                _save(model.name, trained, directory, overwrite)
    if directory is not None and (trained.paths or kept):
        trained.next_step = _next_step(directory, table, split, groups, time)
    if trained.failed:
        causes = " ".join(f"{name} failed: {cause.rstrip('.')}." for name, cause in trained.failed.items())
        rest = " The other models are finished." if trained.oof else ""
        raise TrainingFailed(f"{causes}{rest} Change the parameters or the data, and run again.", trained)
    return trained


def _fit(model: BaseModel, data: Data, split: Split, scheme: Scheme, trained: Trained) -> bool:
    started, fits = perf_counter(), len(split.held) + (scheme.refit and data.test is not None)
    with progress(model.name, fits) as advance, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = cross_fit(model, data, split, scheme, advance)
        except Exception as error:  # each library has its own errors, and none may stop the other models
            trained.failed[model.name] = _first_line(error) or type(error).__name__
            return False
    trained.warnings += dict.fromkeys(f"{model.name}: {_first_line(each.message)}" for each in caught)
    trained.oof[model.name], trained.seconds[model.name] = result.oof, perf_counter() - started
    if result.test is not None:
        trained.test[model.name] = result.test
    return True


def _save(name: str, trained: Trained, directory: str | os.PathLike[str], overwrite: bool) -> None:
    trained.paths[name] = save_predictions(
        name,
        trained.oof[name],
        trained.test.get(name),
        y=trained.y,
        folds=trained.folds,
        ids=trained.ids,
        test_ids=trained.test_ids,
        classes=trained.classes,
        directory=directory,
        overwrite=overwrite,
    )


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def _listed(names: Names) -> list[str]:
    return list(dict.fromkeys(map(str, several(names))))


def _columns(table: Table, options: dict[str, Names]) -> list[str]:
    """The columns that the options name, which must all exist."""
    for option, names in options.items():
        for name in _listed(names):
            table.check_has(name, option)
    return [name for names in options.values() for name in _listed(names)]


def _finished(models: list[BaseModel], directory: str | os.PathLike[str], has_test: bool) -> list[str]:
    paths = {model.name: paths_of(model.name, directory)[: 1 + has_test] for model in models}
    return [name for name, own in paths.items() if all(path.exists() for path in own)]


def _check_not_input(outputs: Sequence[Path], inputs: list[Any]) -> None:
    read = [Path(source).resolve() for source in inputs if isinstance(source, str | os.PathLike)]
    if clashes := [path for path in outputs if path.resolve() in read]:
        raise KblendError(f"{clashes[0]} is an input of this run. Choose another --dir or model name.")


def _per_row(table: Table, given: Any, option: str) -> Array:
    if isinstance(given, str):
        return table.whole(given, option)
    values = np.asarray(given)
    if values.shape != (len(table.frame),) or pd.isna(values).any():
        raise KblendError(
            f"{option[2:]} needs a column's name, or one value for each of the {len(table.frame):,} rows."
        )
    return values


def _codes(table: Table, given: Any, option: str) -> Array | None:
    if given is None:
        return None
    values = _per_row(table, given, option)
    if option == "--time" and isinstance(values[0], str):
        try:
            values = pd.to_datetime(values, format="ISO8601", utc=True).tz_localize(None).to_numpy()
        except ValueError as error:
            raise KblendError(
                f"--time holds text such as {values[0]!r}, whose order is not certain. "
                "Write numbers, or dates as 2024-01-31."
            ) from error
    return pd.factorize(values, sort=True)[0]


def _split(
    table: Table,
    roles: Roles,
    data: Data,
    folds: int | Array | None,
    holdout: float | None,
    groups: Array | None,
    time: Array | None,
    seed: int,
) -> Split:
    """Folds are drawn on the rows in id order, so that the file's order does not change them."""
    keys = [table.as_written(name).astype(str) for name in roles.ids]
    order = np.lexsort(keys) if keys else np.arange(len(data.y))
    strata = None if data.classes is None else np.unique(data.y, axis=0, return_inverse=True)[1].ravel()
    by = {"strata": strata, "groups": groups, "time": time}
    split = make_split(
        len(order),
        folds[order] if isinstance(folds, np.ndarray) else folds,
        holdout,
        seed=seed,
        **{key: values[order] for key, values in by.items() if values is not None},
    )
    return Split(split.folds[np.argsort(order)], split.description, split.forward)


def _understood(task: Task, guessed: bool, roles: Roles, data: Data, split: Split) -> list[str]:
    texts = [name for name, dtype in data.features.dtypes.items() if dtype.kind == "O"]
    classes = f" ({some(task.classes)})" if task.classes else ""
    doubt = "; assumed, see --task" if guessed and task.kind == "multiclass" else ""
    tests = "" if data.test is None else f", {len(data.test):,} test"
    return [
        f"Target: {some(task.targets)}, {task.kind}{classes}{doubt}",
        f"Rows: {len(data.y):,} training{tests}, "
        + (f"with ids in {some(roles.ids)}" if roles.ids else "without ids"),
        f"Features: {len(roles.features):,}" + (f", with text in {some(texts)}" if texts else ""),
        f"Split: {split.description}",
    ]


def _ids(table: Table | None, roles: Roles) -> pd.DataFrame | None:
    if table is None or not roles.ids:
        return None
    return pd.DataFrame({name: table.as_written(name) for name in roles.ids})


def _next_step(directory: str | os.PathLike[str], table: Table, split: Split, groups: Any, time: Any) -> str:
    folder = shlex.quote(os.fspath(paths_of("any", directory)[0].parent))
    command = f"kblend combine {folder}/*.csv"
    # The fold column carries whole groups, but not the direction of time, nor groups within one holdout.
    option, column = (
        ("--time", time) if time is not None else ("--groups", groups if len(split.held) == 1 else None)
    )
    if isinstance(column, str) and table.spelled is not None:
        command += f" --labels {shlex.quote(table.name)} {option} {shlex.quote(column)}"
    return f"Next: {command}"
