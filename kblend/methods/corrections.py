"""Smooth non-linear corrections to the linear stack, fitted by the same solver on wider inputs."""

from typing import Any

import numpy as np

from kblend.batches import Batch, weighted_sum
from kblend.methods.base import Fitted
from kblend.methods.linear import Linear, ridge_stack, scaled_loss
from kblend.metrics.losses import Logistic, class_sums, logit, sigmoid, softmax
from kblend.problem import Rows
from kblend.saved import part
from kblend.solver import Objective, Piece, Prior, minimise
from kblend.task import Array

BASE_STRENGTH = 30.0
MOST_ROWS = 50_000  # corrections are fitted on a sample of this size
_MOST_CONTRASTS = 24
_LEVELS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


@part
class Contrasts:
    """The linear stack's score, the main ways in which the models differ from it, and the rows' features."""

    base: Linear
    directions: Array  # (contrasts, models)
    feature_centres: Array
    feature_spreads: Array

    @classmethod
    def of(cls, rows: Rows, equalised: bool) -> "Contrasts":
        """`equalised` gives each model an equal say, however far it strays from the stack."""

        def fit() -> Contrasts:
            base, sample = ridge_stack(rows, BASE_STRENGTH), rows.sample(5000).batches()
            gaps = np.hstack(
                [(b.inputs(base.space) - base.scores(b)).reshape(len(base.weights), -1) for b in sample]
            )
            spreads = gaps.std(1) + 1e-6 if equalised else np.ones(len(gaps))
            directions = np.diag(1 / spreads)
            count = max(2, min(_MOST_CONTRASTS, 200 // rows.problem.columns))
            if len(gaps) > count:
                covariance = np.cov(gaps / spreads[:, None])
                directions = np.linalg.eigh(covariance)[1][:, -count:].T / spreads
                if equalised:
                    directions /= (directions @ gaps).std() + 1e-6
            features = np.ma.masked_invalid(np.vstack([batch.features for batch in sample]).astype(float))
            centres, widths = np.ma.filled(features.mean(0), 0), np.ma.filled(features.std(0), 0)
            return cls(base, directions, centres, np.where(widths > 0, widths, 1))

        return rows.memo(("contrasts", equalised), fit)

    def gaps(self, batch: Batch) -> Array:
        """(contrasts, rows, columns)."""

        def compute() -> Array:
            inputs = batch.inputs(self.base.space)
            stack = self.base.scores(batch).astype(inputs.dtype)
            return (
                weighted_sum(self.directions, inputs)
                - self.directions.sum(1, dtype=inputs.dtype)[:, None, None] * stack
            )

        return batch.memo(self, compute)

    def features(self, batch: Batch) -> Array:
        """(features, rows), standardised, with tails drawn in and gaps at the mean."""
        return arcsinh(np.nan_to_num((batch.features - self.feature_centres) / self.feature_spreads)).T

    def table(self, batch: Batch) -> Array:
        """Everything as (inputs, rows): the scores, then the contrasts, then the features."""
        gaps = self.gaps(batch)
        blocks = (
            self.base.scores(batch).T,
            gaps.transpose(0, 2, 1).reshape(-1, len(batch)),
            self.features(batch),
        )
        return np.concatenate(blocks, dtype=gaps.dtype)


class Basis:
    """New inputs made from the contrasts."""

    contrasts: Contrasts
    name: str
    shared = False  # whether the classes share one set of coefficients

    def expand(self, batch: Batch) -> Array:
        """(inputs, rows, columns) if shared, else (inputs, rows, 1)."""
        raise NotImplementedError

    def ridge(self, size: int) -> Array:
        return np.eye(size)


@part
class Gates(Basis):
    """Lets each model's weight change with the prediction's level and with how much the models disagree."""

    contrasts: Contrasts
    levels: Array
    usual_gap: float
    unit: float  # the size of a typical error

    name = "weights that vary with the prediction"
    shared = True

    @classmethod
    def of(cls, rows: Rows) -> "Gates":
        contrasts, problem, sample = Contrasts.of(rows, equalised=False), rows.problem, rows.sample(5000)
        scores = np.vstack([contrasts.base.scores(batch) for batch in sample.batches()])
        gaps = np.hstack([contrasts.gaps(batch) for batch in sample.batches()])
        unit = float(np.abs(scores - sample.of(problem.goal)).mean()) if problem.numeric else 1.0
        levels = np.quantile(scores, _LEVELS) + 1e-4 * np.arange(len(_LEVELS))
        return cls(contrasts, levels, float(np.median(np.sqrt(np.square(gaps).mean(0)))) + 1e-6, unit)

    def expand(self, batch: Batch) -> Array:
        gaps = self.contrasts.gaps(batch)
        scores, levels = self.contrasts.base.scores(batch).astype(gaps.dtype), self.levels.astype(gaps.dtype)
        ramps = ((scores - levels[:-1, None, None]) / np.diff(levels)[:, None, None]).clip(0, 1)
        tents = np.concatenate([1 - ramps[:1], ramps[:-1] - ramps[1:], ramps[-1:]])
        discord = np.tanh(np.log(np.sqrt(np.square(gaps).mean(0)) / self.usual_gap + 0.1) * 1.5)
        features = self.contrasts.features(batch)[:, :, None].astype(gaps.dtype)
        factors = [*tents, discord]
        inputs = np.empty(
            (len(factors) * len(gaps) + 2 * len(tents) + 3 * len(features), *scores.shape), gaps.dtype
        )
        for at, factor in enumerate(factors):
            np.multiply(gaps, factor, out=inputs[at * len(gaps) : (at + 1) * len(gaps)])
        by_feature = [features * gaps[-1], features * gaps[len(gaps) - 2], features * self.unit + 0 * scores]
        rest = [tents * (3 * self.unit), tents * (discord * 3 * self.unit), *by_feature]
        np.concatenate(rest, out=inputs[len(factors) * len(gaps) :])
        return inputs


@part
class Features(Basis):
    """The rows' own features, as they are."""

    contrasts: Contrasts

    name = "a linear term in the features"

    def expand(self, batch: Batch) -> Array:
        return self.contrasts.features(batch)[:, :, None]


@part
class Corrected(Fitted):
    """The linear stack plus a linear function of a basis."""

    basis: Basis
    coefficients: Array  # (1 or classes, inputs)
    intercepts: Array

    calibrated = True
    linear = False

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        return bool(self.basis.contrasts.feature_centres.size)

    def predict(self, batch: Batch) -> Array:
        base, inputs = self.basis.contrasts.base, batch.memo(self.basis, lambda: self.basis.expand(batch))
        scores, change = base.scores(batch), weighted_sum(self.coefficients, inputs)
        if len(change) == 1:
            return base.output.back(scores + change[0] + self.intercepts)
        against_rest = sigmoid(logit(softmax(scores)) + change[:, :, 0].T + self.intercepts)
        return against_rest / class_sums(against_rest)

    def model_weights(self) -> Array:
        return self.basis.contrasts.base.model_weights()

    def describe(self) -> str:
        return f"{self.basis.contrasts.base.describe()} with {self.basis.name}"


def gated(rows: Rows, strength: float) -> Corrected:
    return corrected(rows, rows.memo("gates", lambda: Gates.of(rows)), strength)


def with_features(rows: Rows, strength: float) -> Corrected:
    basis = rows.memo("features", lambda: Features(Contrasts.of(rows, equalised=True)))
    return corrected(rows, basis, strength, relative=True)


def corrected(rows: Rows, basis: Basis, strength: float, relative: bool = False) -> Corrected:
    """`relative` measures the ridge against the size of the errors, for inputs that have no unit."""
    # Only the latest basis is kept, since its inputs are large; the next strength starts from this answer.
    state: dict[str, Any] = rows.memo("correction", dict)
    if state.get("basis") is not basis:
        state.clear()
        state.update(basis=basis, objectives=_objectives(rows, basis), thetas={})
    objectives: list[Objective] = state["objectives"]
    size, columns = objectives[0].inputs, objectives[0].pieces[0].inputs.shape[2]
    ridge = np.eye(size + columns)
    ridge[:size, :size] = basis.ridge(size)
    ridge *= strength * (objectives[0].loss.precision if relative else 1)
    zero = np.zeros(len(ridge))
    for at, objective in enumerate(objectives):
        state["thetas"][at] = minimise(objective, Prior(zero, ridge), state["thetas"].get(at, zero))
    thetas = np.array(list(state["thetas"].values()))
    return Corrected(basis, thetas[:, :size].copy(), thetas[:, size:].ravel())


def _objectives(rows: Rows, basis: Basis) -> list[Objective]:
    problem, base = rows.problem, basis.contrasts.base
    pieces = [
        Piece(
            basis.expand(b),
            problem.goal[b.rows],
            problem.loss_weights[b.rows],
            base.scores(b).astype(np.float32),
        )
        for b in rows.sample(MOST_ROWS // problem.columns if basis.shared else MOST_ROWS).batches()
    ]
    if basis.shared or not problem.scorer.multiclass:
        return [Objective(pieces, scaled_loss(rows, base))]
    offsets = [
        logit(base.output.back(np.asarray(piece.offset, float))).astype(np.float32) for piece in pieces
    ]
    return [
        Objective(
            [
                Piece(piece.inputs, (piece.y == k).astype(np.float32), piece.weights, offset[:, k : k + 1])
                for piece, offset in zip(pieces, offsets, strict=True)
            ],
            Logistic(),
        )
        for k in range(problem.columns)
    ]


def arcsinh(values: Array) -> Array:
    """Several times faster than NumPy's, which is not vectorised."""
    sizes = np.minimum(np.abs(values), 1e18)  # whose square float32 can hold
    return np.copysign(np.log(sizes + np.sqrt(np.square(sizes) + 1)), values)
