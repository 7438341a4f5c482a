"""The interface that every method meets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from kblend.batches import Batch
from kblend.decisions import Effort, Rule
from kblend.parallel import threaded
from kblend.problem import Problem, Rows
from kblend.saved import part
from kblend.task import Array

_UNSHARED_BATCHES = 6  # too few to pay for threads, and the first may have work of its own for every core


class Fitted:
    """A fitted blend of the models' predictions."""

    calibrated = False  # its probabilities were fitted by log loss
    linear = True  # `model_weights` tells the whole story
    uses_features = False
    batch_times = 1  # how many batches it takes at once: more, if it keeps little for each row

    def predict(self, batch: Batch) -> Array:
        """(rows, columns) probabilities or numbers, as float64."""
        raise NotImplementedError

    def model_weights(self) -> Array | None:
        """(models, targets) weights, or (models, 1) if the targets share them; None if it has none."""
        return None

    def uses(self, models: int) -> Array:
        """For each model, whether its predictions change the result."""
        weights = self.model_weights()
        return np.asarray(weights.any(1)) if self.linear and weights is not None else np.ones(models, bool)

    def check(self, values: Array, names: tuple[str, ...]) -> None:
        """Refuse values for which the blend is undefined."""

    def describe(self) -> str:
        raise NotImplementedError


Fit = Callable[[Rows], Fitted]


@dataclass(frozen=True)
class Candidate:
    """One way to blend. `fit` is called on each fold's training rows, then on all rows."""

    name: str
    fit: Fit


@dataclass(frozen=True)
class JointCandidate:
    """A candidate that fits all folds side by side, so that it can stop at any time with all of them done.

    `fit_all(problem, held_out, deadline)` returns a fit for each entry of `held_out`: a fold, or None for all
    rows. `deadline` is on the clock of `time.monotonic`, or None.
    """

    name: str
    fit_all: Callable[[Problem, Sequence[int | None], float | None], list[Fitted]]


@dataclass(frozen=True)
class Plan:
    """What a method tries, simplest first, and what becomes of the candidates."""

    candidates: Sequence[Candidate | JointCandidate]
    # "pick" keeps one, with a decision rule from its training rows. "mix" averages them, and takes the rule
    # from held-out scores, because a flexible model looks too sure on the rows that it was fitted to.
    choice: Literal["pick", "mix"] = "pick"
    decisions: Effort = "helpful"
    notes: Callable[[Array], Sequence[str]] = (
        lambda shares: ()
    )  # remarks on the candidates' shares in the result
    study: Callable[[], Any] = lambda: None  # the Optuna study, once the candidates are fitted


class Composite(Fitted):
    parts: tuple[Fitted, ...]

    @property
    def calibrated(self) -> bool:  # type: ignore[override]
        return all(fitted.calibrated for fitted in self.parts)

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return all(fitted.linear for fitted in self.parts)

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        return any(fitted.uses_features for fitted in self.parts)

    def check(self, values: Array, names: tuple[str, ...]) -> None:
        for fitted in self.parts:
            fitted.check(values, names)


@part
class PerTarget(Composite):
    """A blend of its own for each target."""

    parts: tuple[Fitted, ...]

    def predict(self, batch: Batch) -> Array:
        return np.hstack([fitted.predict(batch.target(column)) for column, fitted in enumerate(self.parts)])

    def model_weights(self) -> Array | None:
        weights = [w for fitted in self.parts if (w := fitted.model_weights()) is not None]
        return np.hstack(weights) if weights else None

    def describe(self) -> str:
        return f"{self.parts[0].describe()}, for each target"


@dataclass(frozen=True)
class EachTarget:
    """Turns a fit for one target into a fit for any number."""

    fit: Fit

    def __call__(self, rows: Rows) -> Fitted:
        return for_targets([self.fit(rows.target(column)) for column in range(rows.problem.y.shape[1])])


def for_targets(parts: Sequence[Fitted]) -> Fitted:
    return parts[0] if len(parts) == 1 else PerTarget(tuple(parts))


@dataclass(frozen=True, eq=False)
class Decided(Fitted):
    """A fit that brings its own decision rule. Cross-fitting takes it apart, so it is never saved."""

    fitted: Fitted
    rule: Rule


@part
class Mixture(Composite):
    """A weighted mean of fitted blends."""

    parts: tuple[Fitted, ...]
    shares: Array

    def predict(self, batch: Batch) -> Array:
        return np.sum(
            [s * fitted.predict(batch) for s, fitted in zip(self.shares, self.parts, strict=True)], 0
        )

    def model_weights(self) -> Array | None:
        pairs = zip(self.shares, self.parts, strict=True)
        weights = [share * w for share, fitted in pairs if (w := fitted.model_weights()) is not None]
        return np.sum(np.broadcast_arrays(*weights), 0) if len(weights) == len(self.parts) else None

    def describe(self) -> str:
        leader = self.parts[int(self.shares.argmax())]
        return f"a mix of {len(self.parts)} candidates, led by {leader.describe()}"


def predictions(fits: Sequence[Fitted], rows: Rows) -> list[Array]:
    """Each fit's predictions for the rows, in one pass, so that fits share what they have in common."""
    results = [np.empty((len(rows), rows.problem.columns)) for _ in fits]
    spans = [batch.rows for batch in rows.batches(min((fitted.batch_times for fitted in fits), default=1))]

    def fill(span: slice, at: int) -> None:
        batch = Batch(rows.problem.source, span)  # made here, so that its memo is freed on return
        for result, fitted in zip(results, fits, strict=True):
            result[at : at + len(batch)] = fitted.predict(batch)

    starts = accumulate((span.stop - span.start for span in spans), initial=0)
    jobs = list(zip(spans, starts, strict=False))
    for job in jobs[:_UNSHARED_BATCHES]:
        fill(*job)
    threaded(lambda job: fill(*job), jobs[_UNSHARED_BATCHES:])
    return results
