"""What is suspicious in predictions. Everything here works on samples of rows, so it is quick on any pool."""

from collections.abc import Sequence

import numpy as np

from kblend.correlation import correlations, tamed
from kblend.errors import KblendError, some
from kblend.inputs.options import Log
from kblend.task import Array, Task

_SAMPLE_ROWS = 10_000
_SAMPLE_VALUES = 500_000


def sample_rows(rows: int, values_a_row: int = 1) -> Array:
    most = int(np.clip(_SAMPLE_VALUES // values_a_row, 2000, _SAMPLE_ROWS))
    return (
        np.arange(rows)
        if rows <= most
        else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    )


def _flat(values: Array) -> Array:
    """(models, values) with each column centred, so that class priors do not count as agreement."""
    values = tamed(values)
    values -= values.mean(1, keepdims=True)
    return values.reshape(len(values), -1)


class Checks:
    """Checks of the models that will be blended."""

    def __init__(self, names: Sequence[str], task: Task, log: Log, keep: Sequence[str]) -> None:
        self.names, self.task, self.log, self.keep = names, task, log, keep

    def _named(self, chosen: Array) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(chosen).tolist()]

    def _sample(self, values: Array) -> tuple[Array, Array]:
        rows = sample_rows(values.shape[1], len(values) * values.shape[2])
        return rows, values.take(rows, 1)

    def labelled(self, oof: Array, test: Array | None, y: Array, positional: Array) -> None:
        """`positional` marks the models whose OOF rows were matched by position, with no labels to check."""
        rows, sample = self._sample(oof)
        self._repeats(oof, sample)
        flat = _flat(sample)
        together = correlations(flat)
        tested = None if test is None else self._sample(test)[1]
        self._order(flat, sample, y[rows], positional, together, tested)
        self._scale(oof, sample, y[rows])
        if tested is not None:
            self._pairs(together, correlations(_flat(tested)), tested.shape[1], len(rows))
            self._drift(sample, tested)

    def unlabelled(self, test: Array) -> None:
        sample = self._sample(test)[1]
        self._repeats(test, sample)
        if self.task.kind != "scores" or len(test) < 3 or sample.shape[1] < 100:
            return
        together = correlations(_flat(sample))
        np.fill_diagonal(together, np.nan)
        typical = np.nanmedian(together, 1)
        if np.median(typical) > 0.3 and (
            names := self._named((np.nanmax(together, 1) < 0.15) & np.ptp(sample, 1).any(1))
        ):
            self.log.warn(
                "unrelated",
                f"{some(names)}: the values are unrelated or opposed to the other files'. "
                "Check the order of the rows, and which class is scored.",
                names,
            )

    def _repeats(self, values: Array, sample: Array) -> None:
        suspects = np.flatnonzero(~np.ptp(sample, 1).any(1)).tolist()
        constant = [at for at in suspects if values.shape[1] > 1 and not np.ptp(values[at], 0).any()]
        if names := [self.names[at] for at in constant]:
            self.log.warn("constant", f"{some(names)}: every row has the same prediction.", names)
        alike: dict[int, list[int]] = {}
        for at in range(len(values)):
            group = alike.setdefault(hash(sample[at].astype(np.float32).tobytes()), [])
            if at not in constant and (not group or np.allclose(values[at], values[group[0]], 1e-6, 0)):
                group.append(at)
        for group in alike.values():
            if len(names := [self.names[at] for at in group]) > 1:
                self.log.warn(
                    "copy", f"{some(names)} hold the same predictions. One of them is enough.", names
                )

    def _order(
        self, flat: Array, sample: Array, y: Array, positional: Array, together: Array, tested: Array | None
    ) -> None:
        """A model that is sure of itself, yet unrelated to the labels, is useless or in another order."""
        truth = _flat(self.task.as_columns(y)[None].astype(float))
        fit = correlations(flat, truth)[:, 0]
        spread = flat.std(1) / (truth.std() or 1)  # also the correlation that a calibrated model would have
        noise = 3.5 / np.sqrt(len(y))
        lost = (np.abs(fit) < noise) & (spread > 2 * noise)
        lost &= (
            np.abs(together[:, ~lost]).max(1, initial=0) < 1.2 * noise
        )  # a weak model agrees with the rest
        if not (names := self._named(lost)):
            return
        shuffled, skilled = [], fit > 2 * noise
        if skilled.any() and tested is not None:
            # A useless model disagrees with the good ones on the test rows too.
            agrees = correlations(_flat(tested))[:, skilled].max(1) > 0.2 + max(
                noise, 4 / tested.shape[1] ** 0.5
            )
            shuffled = self._named(lost & positional & agrees)
        elif lost.all() and len(flat) > 1 and positional.all() and np.median(together[0, 1:]) > 0.6:
            # Bold models that agree, and have the labels' mean: it is the labels that are out of order.
            gaps = np.abs(sample.mean(1) - self.task.as_columns(y).mean(0))
            shuffled = names if gaps.max() < 0.15 * truth.std() and np.median(spread) > 0.3 else []
        if refused := [name for name in shuffled if name not in self.keep]:
            raise KblendError(
                f"{some(refused)}: the predictions are unrelated to the labels, and without ids their rows "
                "were matched by position. They seem to be in a different order. Save them with ids or in "
                f"the labels' order, leave them out, or pass --keep {refused[0]}."
            )
        self.log.warn(
            "unrelated",
            f"{some(names)}: the predictions are no better than chance. Check the order of the rows.",
            names,
        )

    def _scale(self, oof: Array, sample: Array, y: Array) -> None:
        if self.task.kind == "multiclass":
            return
        low, lower, middle, upper, high = np.quantile(sample, [0.02, 0.25, 0.5, 0.75, 0.98], axis=1)
        if self.task.kind == "regression":
            off = (np.abs(middle - np.median(y, 0)) > 2 * y.std(0)) | (upper - lower > 6 * y.std(0))
            off |= (low >= 0) & (high <= 1) & (high > low) & (np.quantile(y, 0.25, axis=0) > 1)
            what = "are on another scale than the labels"
        else:
            even = (
                np.abs(np.stack([low - 0.02, lower - 0.25, middle - 0.5, upper - 0.75, high - 0.98])) < 0.03
            ).all(0)
            ranked = even.all(1)
            if (
                np.abs(y.mean(0) - 0.5).max() < 0.15
            ):  # for balanced classes, probabilities can be spread evenly too
                ranked[ranked] = [_evenly_spaced(oof[at, :, 0]) for at in np.flatnonzero(ranked)]
            if not ranked.all() and (names := self._named(ranked)):
                self.log.warn(
                    "scale",
                    f"{some(names)}: the values look like ranks, among probabilities. A plain mean would "
                    "mix the two scales; --method rank and the fitted methods allow for it.",
                    names,
                )
            off, what = (low < -0.5) | (high > 1.5), "are far outside 0 to 1, so they are no probabilities"
        if names := self._named(off.any(1)):
            self.log.warn("scale", f"{some(names)}: the values {what}.", names)

    def _pairs(self, oof: Array, test: Array, test_rows: int, oof_rows: int) -> None:
        """Models agree on test rows much as they do out of fold, unless a test file is the wrong one."""
        if len(oof) < 2 or min(test_rows, oof_rows) < 50:
            return
        others = ~np.eye(len(oof), dtype=bool)
        expected, seen = np.where(others, oof, -1).max(1), np.where(others, test, -1).max(1)
        lost = (expected > 0.6) & (seen < 0.15 + 2 / np.sqrt(test_rows)) & (np.diagonal(test) > 0.5)
        lost &= ((oof > 0.6) & others & (np.diagonal(test) > 0.5)).any(1)
        if names := [name for name in self._named(lost) if name not in self.keep]:
            raise KblendError(
                f"{some(names)}: the OOF predictions agree with the other models', but the test predictions "
                "do not. The test rows are in a different order, score the other class, or belong to "
                f"something else. Correct or leave out that file, or pass --keep {names[0]}."
            )
        if len(oof) < 3:
            return
        # Distances as angles, which differ as much between 0.99 and 0.999 as between 0.5 and 0.9.
        ours, theirs = (np.log(1.0005 - r.clip(max=1)) for r in (oof, test))
        theirs -= np.median((theirs - ours)[others])
        mean = np.where(others, theirs - ours, 0)
        own = (mean**2).sum(1)
        crossed = (
            (theirs**2 * others).sum(1)[:, None]
            + (ours**2 * others).sum(1)
            - 2 * (theirs * others) @ (ours * others).T
        )
        crossed -= theirs**2 + ours**2  # the pair's own correlation is the same either way round
        before = own[:, None] + own - 2 * mean**2
        after = crossed + crossed.T
        swapped = np.triu((after < before / 6) & (before > 2 * (len(oof) - 2) * 0.5**2), 1)
        taken: set[int] = set()
        for one, other in sorted(
            np.argwhere(swapped).tolist(), key=lambda p: after[p[0], p[1]] - before[p[0], p[1]]
        ):
            if not taken & {one, other}:
                taken |= {one, other}
                pair = [self.names[one], self.names[other]]
                self.log.warn(
                    "wrong_pair",
                    f"The test predictions of {pair[0]} and {pair[1]} each behave like the other's OOF "
                    "predictions. Check whether the two test files were swapped.",
                    pair,
                )

    def _drift(self, oof: Array, test: Array) -> None:
        if (rows := min(oof.shape[1], test.shape[1])) < 30:
            return
        spread = np.maximum(oof.std(1, dtype=float), 1e-300)
        shift = np.abs(test.mean(1) - oof.mean(1)) / spread
        levels = [0.02, 0.98]
        widths = [
            np.ptp(np.quantile(values[:, :: max(1, values.shape[1] // 1000)], levels, axis=1), 0)
            for values in (oof, test)
        ]
        stretched = [
            (a > 3 * b) & (c.std(1) > 3 * d.std(1))
            for a, b, c, d in ((*widths, oof, test), (*widths[::-1], test, oof))
        ]
        off = ((shift > 0.5 + 4 / np.sqrt(rows)) | stretched[0] | stretched[1]) & (np.ptp(oof, 1) > 0)
        if names := self._named(off.mean(1) >= min(0.5, 2 / off.shape[1])):
            at = self.names.index(names[0])
            column = off[at].argmax()
            ours, theirs = oof[at, :, column], test[at, :, column]
            self.log.warn(
                "drift",
                f"{some(names)}: the test predictions are distributed unlike the OOF ones ({names[0]}: mean "
                f"{theirs.mean():.4g} and spread {theirs.std():.3g}, against {ours.mean():.4g} and "
                f"{ours.std():.3g}). Check that the files belong together.",
                names,
            )


def _evenly_spaced(values: Array) -> bool:
    """Whether these are nearer to uniform than random numbers from a uniform distribution would be."""
    if abs(values.mean(dtype=float) - 0.5) > 10 / len(values) + 1e-5:
        return False
    gap = np.abs(np.sort(values) - np.linspace(0, 1, len(values))).max()
    return bool(gap < 0.3 / np.sqrt(len(values)))
