"""Tree meta-models: grown by scikit-learn, then kept as plain arrays so that they save without a pickle."""

from typing import Any

import numpy as np

from kblend.batches import Batch
from kblend.methods.base import Fitted
from kblend.methods.corrections import MOST_ROWS, Contrasts
from kblend.metrics.losses import Quantile, class_sums
from kblend.problem import Rows
from kblend.saved import part
from kblend.spaces import Space
from kblend.task import Array

_LEAST_PROBABILITY = 1e-4
_CURVATURE_FLOOR = 0.03  # keeps a few surprises among sure rows from throwing the log-odds far


@part
class Forest:
    """Trees whose outputs add up. A leaf is its own child, so every row can take `depth` steps."""

    roots: Array
    feature: Array
    threshold: Array
    children: Array  # (nodes, 2): at or below the threshold, then above it
    value: Array  # (nodes, outputs)
    depth: int

    @classmethod
    def of(cls, trees: list[tuple[Array, Array, Array, Array, Array]], depth: int) -> "Forest":
        """From each tree's leaf mask, features, thresholds, children and values."""
        roots = np.cumsum([0] + [len(tree[0]) for tree in trees[:-1]])
        leaf, feature, threshold, children, value = (
            np.concatenate(column) for column in zip(*trees, strict=True)
        )
        children = children + np.repeat(roots, [len(tree[0]) for tree in trees])[:, None]
        children = np.where(leaf[:, None], np.arange(len(leaf))[:, None], children)
        return cls(
            roots,
            np.where(leaf, 0, feature).astype(np.int32),
            threshold,
            children.astype(np.int32),
            value,
            depth,
        )

    def predict(self, table: Array) -> Array:
        """(rows, outputs) for an (inputs, rows) table."""
        count = table.shape[1]
        cells, rows = table.astype(np.float32).ravel(), np.arange(count)
        starts, children = self.feature.astype(np.intp) * count, self.children.astype(np.intp).ravel()
        total = np.zeros((count, self.value.shape[1]))
        for root in self.roots:
            node = np.full(count, root)
            for _ in range(self.depth):
                node = children.take(
                    2 * node + (cells.take(starts.take(node) + rows) > self.threshold.take(node))
                )
            total += self.value.take(node, 0)
        return total


@part
class Trees(Fitted):
    contrasts: Contrasts
    space: Space | None  # if set, the trees see the models in this space and predict the labels outright
    forests: tuple[Forest, ...]
    numeric: bool
    name: str

    linear = False

    @property
    def uses_features(self) -> bool:  # type: ignore[override]
        return bool(self.contrasts.feature_centres.size)

    def predict(self, batch: Batch) -> Array:
        table, base = _table(self.contrasts, self.space, batch), self.contrasts.base
        change = np.hstack([forest.predict(table) for forest in self.forests])
        if self.numeric:
            return base.output.back(change + (base.scores(batch) if self.space is None else 0))
        if self.space is None:
            p = base.predict(batch)
            return base.output.back(base.scores(batch) + change / (p * (1 - p) + _CURVATURE_FLOOR))
        p = change.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return p / class_sums(p) if p.shape[1] > 1 else p

    def model_weights(self) -> Array | None:
        return self.contrasts.base.model_weights() if self.space is None else None

    def describe(self) -> str:
        if self.space is None:
            return f"{self.contrasts.base.describe()} with {self.name} on its residual"
        return f"{self.name} on the models' {self.space.name} values"


def trees(rows: Rows, boosted: bool, space: Space | None = None) -> Trees:
    from threadpoolctl import threadpool_limits

    problem, sample = rows.problem, rows.sample(MOST_ROWS)
    contrasts = Contrasts.of(rows, equalised=True)
    table = np.hstack([_table(contrasts, space, batch) for batch in sample.batches()]).T
    goal = problem.task.as_columns(sample.of(problem.goal)).astype(float)
    if space is None:
        base = contrasts.base
        goal -= np.vstack([base.scores(b) if problem.numeric else base.predict(b) for b in sample.batches()])
    weights = sample.of(problem.loss_weights)[:, 0]
    quantile = problem.loss.quantile if isinstance(problem.loss, Quantile) else None
    with threadpool_limits(1, "openmp"):  # folds already run side by side
        if boosted:
            forests = tuple(_boosted(table, column, weights, quantile, problem.seed) for column in goal.T)
        else:
            forests = (_extra(table, goal, weights, quantile, problem.seed),)
    return Trees(contrasts, space, forests, problem.numeric, "boosted trees" if boosted else "extra trees")


def model_table(space: Space, batch: Batch) -> Array:
    """(models * columns, rows) in `space`."""
    return batch.inputs(space).transpose(0, 2, 1).reshape(-1, len(batch))


def _table(contrasts: Contrasts, space: Space | None, batch: Batch) -> Array:
    if space is None:
        return contrasts.table(batch)
    return np.vstack([model_table(space, batch), contrasts.features(batch)])


def _boosted(table: Array, goal: Array, weights: Array, quantile: float | None, seed: int) -> Forest:
    from sklearn.ensemble import HistGradientBoostingRegressor

    loss: dict[str, Any] = {} if quantile is None else {"loss": "quantile", "quantile": quantile}
    model = HistGradientBoostingRegressor(
        learning_rate=0.08, max_iter=120, max_depth=4, max_bins=63, min_samples_leaf=30, max_features=0.5,
        early_stopping=len(goal) >= 100, validation_fraction=0.2, random_state=seed, **loss,
    )  # fmt: skip
    model.fit(table.astype(np.float32), goal, sample_weight=weights if np.ptp(weights) else None)
    grown = [predictors[0].nodes for predictors in model._predictors]
    start = model._baseline_prediction.item() / len(grown)
    parts = [
        (
            n["is_leaf"] > 0,
            n["feature_idx"],
            n["num_threshold"],
            np.c_[n["left"], n["right"]],
            n["value"][:, None] + start,
        )
        for n in grown
    ]
    return Forest.of(parts, max(int(nodes["depth"].max()) for nodes in grown))


def _extra(table: Array, goal: Array, weights: Array, quantile: float | None, seed: int) -> Forest:
    from sklearn.ensemble import ExtraTreesRegressor

    model = ExtraTreesRegressor(
        60, max_depth=10, min_samples_leaf=max(10, len(goal) // 2000), max_features=0.3, random_state=seed
    )
    if quantile is not None:  # leaves average, so draw in the tails that would pull them off the quantile
        centre = np.quantile(goal, quantile)
        reach = 2 * np.median(np.abs(goal - centre))
        pulls = (goal - centre).clip(-reach, reach)
        goal = centre + pulls - np.mean(pulls)
    model.fit(table, goal if goal.shape[1] > 1 else goal[:, 0], sample_weight=weights)
    grown = [estimator.tree_ for estimator in model.estimators_]
    parts = [
        (
            t.children_left < 0,
            t.feature,
            t.threshold,
            np.c_[t.children_left, t.children_right],
            t.value[:, :, 0] / len(grown),
        )
        for t in grown
    ]
    return Forest.of(parts, max(tree.max_depth for tree in grown))
