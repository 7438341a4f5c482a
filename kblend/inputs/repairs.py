"""Bring predictions onto the labels' scale and classes, where the labels show plainly how."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kblend.correlation import correlations
from kblend.errors import KblendError, some
from kblend.inputs.options import SCALES, Log, Options
from kblend.metrics.losses import sigmoid
from kblend.task import Array, Task

_LINKS: dict[str, Callable[[Array], Array]] = {
    "logits": sigmoid,
    "percentages": lambda values: values / 100,
    "ranks": lambda values: values / np.nanmax(values, 0, initial=1),
    **SCALES,
}


@dataclass(frozen=True)
class Repair:
    """What is done to a model's values as they were read. A saved blend keeps it for new test files."""

    link: str | None = None
    flipped: tuple[int, ...] = ()
    order: tuple[int, ...] = ()

    def apply(self, values: Array) -> None:
        """In place, on (rows, columns). What overflows becomes infinite, which is checked later."""
        if self.link:
            with np.errstate(over="ignore"):
                values[:] = _LINKS[self.link](values)
        for column in self.flipped:
            values[:, column] = 1 - values[:, column]
        if self.order:
            values[:] = values[:, list(self.order)]


def oof_repairs(
    samples: Mapping[str, tuple[Array, Array]], task: Task, options: Options, log: Log
) -> dict[str, Repair]:
    """A repair for each model, from a sample of its values and their labels."""
    if task.kind == "regression":
        return _scales(samples, options.scale, log)
    if options.scale:
        raise KblendError(
            f"--scale is for numbers, but the labels are classes: {some(task.classes)}. Drop it."
        )
    if task.kind == "multiclass":
        return _class_orders(samples, task, log)
    links = {name: chance_link(values, y) for name, (values, y) in samples.items()}
    for link in sorted(set(filter(None, links.values()))):
        names = [name for name in links if links[name] == link]
        log.note(
            "scale", f"{some(names)}: the values are {link}, and were put on the scale from 0 to 1.", names
        )
    flips = _flips(samples, task, options.positive is not None, log)
    return {name: Repair(links[name], flips[name]) for name in samples}


def chance_link(values: Array, y: Array | None = None) -> str | None:
    """How scores for two classes become probabilities. A linear model's slight overshoot needs nothing."""
    if not len(values) or ((values < -1e-6) | (values > 1 + 1e-6)).mean() < 0.02:
        return None
    if values.min() < 0:
        if ((values < -0.3) | (values > 1.3)).mean() > 0.2:
            return "logits"
        closer = y is not None and np.mean((sigmoid(values) - y) ** 2) < np.mean((values.clip(0, 1) - y) ** 2)
        return "logits" if closer and values.min() < -0.3 else None
    if (
        values.max() > 3
        and (values * 2 == np.round(values * 2)).all()
        and len(np.unique(values)) > len(values) / 2
    ):
        return "ranks"
    return "percentages" if 5 < values.max() <= 100 else None


def _sure(r: Array, rows: int) -> Array:
    """Whether correlations are too large, and on too many rows, to be chance or an artefact of folds."""
    return (r > 0.1) & (np.arctanh(r.clip(0, 0.999)) * np.sqrt(max(rows - 3, 0)) > 4)


def _flips(
    samples: Mapping[str, tuple[Array, Array]], task: Task, told: bool, log: Log
) -> dict[str, tuple[int, ...]]:
    flips, upright = {}, False
    for name, (values, y) in samples.items():
        r = np.diagonal(correlations(values.T, y.T)) if len(y) else np.zeros(1)
        flips[name] = tuple(np.flatnonzero(_sure(-r, len(y))).tolist())
        upright |= bool(_sure(r, len(y)).any())
    if names := [name for name in flips if flips[name]]:
        negative, positive = task.classes
        if not upright and not told:
            raise KblendError(
                f"{some(names)}: high values go with the label {negative}, but {positive} is taken as the "
                f"positive class. Pass --positive {negative} to submit scores for {negative}, or --positive "
                f"{positive} to have them turned round."
            )
        log.warn(
            "flipped",
            f"{some(names)}: the values score the class {negative}, not {positive}. "
            "They were flipped to 1 - p, in OOF and test alike.",
            names,
        )
    return flips


def _class_orders(samples: Mapping[str, tuple[Array, Array]], task: Task, log: Log) -> dict[str, Repair]:
    orders = {name: _class_order(values, y[:, 0]) for name, (values, y) in samples.items()}
    moved = [name for name, order in orders.items() if order]
    if len(moved) == len(orders) and len(set(orders.values())) == 1:
        meant = ",".join(str(task.classes[at]) for at in np.argsort(orders[moved[0]]))
        raise KblendError(
            f"{some(moved)}: the columns were taken as the classes {some(task.classes, 12)}, but they fit "
            f"the labels in another order. Pass --classes {meant} if that is their order. Where the columns "
            "have names and the labels are codes, give --classes the names in the order of the codes."
        )
    for name in moved:
        meant = some((task.classes[at] for at in np.argsort(orders[name])), 12)
        log.warn(
            "class_order",
            f"{name}: the columns fit the classes in the order {meant}, and were read so.",
            [name],
        )
    return {name: Repair(order=order) for name, order in orders.items()}


def _class_order(values: Array, y: Array) -> tuple[int, ...]:
    """The column for each class, if that is plainly not its own."""
    count = values.shape[1]
    if len(y) < 20:
        return ()
    fit = correlations(y == np.arange(count)[:, None], values.T)
    if (fit.argmax(1) == np.arange(count)).all():
        return ()
    order, open_ = np.arange(count), fit.copy()
    for _ in range(count):
        label, column = np.unravel_index(open_.argmax(), open_.shape)
        order[label] = column
        open_[label], open_[:, column] = -np.inf, -np.inf
    moved = np.flatnonzero(order != np.arange(count))
    gains = fit[moved, order[moved]] - fit[moved, moved]
    plain = len(moved) and _sure(gains.mean(keepdims=True) / 2, len(y)).all() and gains.min() > 0
    return tuple(order.tolist()) if plain else ()


def _miss(values: Array, target: Array) -> float:
    """How far the typical value lies from the target's. Means suit counts, and medians wild tails."""
    with np.errstate(over="ignore", invalid="ignore"):
        misses = [np.abs(middle(values, 0) - middle(target, 0)).max() for middle in (np.mean, np.median)]
    return float(np.nan_to_num(min(misses), nan=np.inf))


def is_log_of(values: Array, target: Array, scale: str = "log1p") -> bool:
    """Whether the values sit plainly where the target's logs do, and not where the target does."""
    if not len(values) or not len(target) or target.min() < 0 or np.abs(values).max() > 100:
        return False
    logs = np.log1p(target) if scale == "log1p" else np.log(np.maximum(target, 1e-300))
    spread = float(logs.std(0).max())
    raw, logged = _miss(values, target), _miss(values, logs)
    luck = 1 + 4 / min(len(values), len(target))  # a row or two can lie anywhere in the other side's range
    plain = raw > max(4 * logged, luck * max(spread, float(values.std(0).max())))
    return plain and logged < max(spread, 0.02 * float(np.abs(logs).mean())) / 2


def _scales(samples: Mapping[str, tuple[Array, Array]], scale: str | None, log: Log) -> dict[str, Repair]:
    if scale is None:
        logged = [name for name, (values, y) in samples.items() if is_log_of(values, y)]
        if raw := [name for name, (values, y) in samples.items() if is_log_of(y, values)]:
            raise KblendError(
                f"{some(raw)}: the labels look like the logs of these predictions. "
                "Give raw labels with --labels, and --scale log1p if other models are on the log scale."
            )
        if len(logged) == len(samples):
            values, y = samples[logged[0]]
            raise KblendError(
                f"The predictions are around {np.median(values):.4g} and the labels around "
                f"{np.median(y):.6g}: the predictions look like logs. Pass --scale log1p, or --scale log."
            )
        if logged:
            log.warn(
                "scale",
                f"{some(logged)}: the values are on a log scale, unlike the labels and the other models. "
                "They were read as log1p; pass --scale log if they are plain logs.",
                logged,
            )
        return {name: Repair("log1p" if name in logged else None) for name in samples}
    raw = [name for name, (values, y) in samples.items() if _is_raw(values, y, scale)]
    if len(raw) == len(samples):
        raise KblendError(
            f"--scale is {scale}, but the predictions are already on the labels' scale. "
            "Give the raw labels with --labels, or drop --scale."
        )
    if raw:
        log.warn(
            "scale",
            f"{some(raw)}: the values are on the labels' scale, so --scale was not applied to them.",
            raw,
        )
    return {name: Repair(None if name in raw else scale) for name in samples}


def labels_are_logs(samples: Mapping[str, tuple[Array, Array]], scale: str) -> bool:
    """Predictions that are said to be logs and yet fit the labels show that the labels are logs too."""
    return all(np.abs(y).max() < 25 and _is_raw(values, y, scale) for values, y in samples.values())


def _is_raw(values: Array, target: Array, scale: str) -> bool:
    if not len(values) or not len(target):
        return False
    with np.errstate(over="ignore"):
        undone = _miss(SCALES[scale](values), target)
    return undone > 3 * _miss(values, target) and undone > float(target.std(0).max()) / 2


def test_repair(
    name: str, repair: Repair, test: Array, oof: Array, task: Task, scale: str | None, log: Log
) -> Repair:
    """The OOF repair, unless the test values were saved on another scale. `oof` is a repaired sample."""
    if task.kind in ("binary", "multilabel"):
        unit = test.min() >= 0 and test.max() <= 1
        fits = len(oof) > 0 and oof.min() >= 0 and oof.max() <= 1
        link = None if unit else repair.link or (chance_link(test) if fits else None)
    elif task.kind != "regression":
        return repair
    elif repair.link:
        link = (
            None if _is_raw(test, oof, repair.link) and not is_log_of(test, oof, repair.link) else repair.link
        )
    elif is_log_of(oof, test):
        raise KblendError(
            f"{name}: the OOF values are around {np.median(oof):.4g} and the test values around "
            f"{np.median(test):.6g}, so only the OOF values are logs. Pass --scale log1p, or --scale log."
        )
    else:
        link = (scale or "log1p") if is_log_of(test, oof) and _miss(test, oof) > oof.std(0).max() else None
    if link != repair.link:
        log.note(
            "scale",
            f"{name}: the OOF values were read as {repair.link or 'they are'}, the test values as "
            f"{link or 'they are'}.",
            [name],
        )
    return replace(repair, link=link)
