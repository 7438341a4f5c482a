"""A user's scikit-learn estimator as the meta-model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kblend.batches import Batch
from kblend.errors import KblendError
from kblend.methods.base import Fitted
from kblend.methods.trees import model_table
from kblend.metrics.losses import class_sums, sigmoid, softmax
from kblend.problem import Rows
from kblend.spaces import Space
from kblend.task import Array


@dataclass(frozen=True, eq=False)
class Estimated(Fitted):
    estimator: Any
    space: Space
    output: Space | None  # set for a numeric target
    columns: int
    uses_features: bool

    linear = False

    def predict(self, batch: Batch) -> Array:
        table, estimator = _table(self.space, batch), self.estimator
        if not hasattr(estimator, "classes_"):
            values = np.asarray(estimator.predict(table), float).reshape(len(table), -1)
            if self.output is not None:
                return self.output.back(values)
            values = values.clip(1e-6, 1 - 1e-6)
            return values / class_sums(values) if self.columns > 1 else values
        if hasattr(estimator, "predict_proba"):
            known = estimator.predict_proba(table)
        elif (margins := estimator.decision_function(table)).ndim == 2:
            known = softmax(margins)
        else:
            known = sigmoid(np.c_[-margins, margins])
        probabilities = np.zeros((len(table), max(self.columns, 2)))
        probabilities[:, estimator.classes_] = known
        return probabilities[:, -self.columns :]

    def describe(self) -> str:
        return f"{type(self.estimator).__name__} on the models' {self.space.name} values"


def estimated(rows: Rows, estimator: Any, space: Space) -> Estimated:
    from sklearn.base import clone, is_classifier

    problem, name = rows.problem, type(estimator).__name__
    table, y = np.vstack([_table(space, batch) for batch in rows.batches()]), rows.of(problem.y)
    try:
        model = seeded(clone(estimator), problem.seed)
        if is_classifier(model):
            if problem.numeric:
                raise TypeError("it is a classifier, and the target is a number")
            goal = y[:, 0].astype(int)
        elif problem.scorer.multiclass:
            goal = problem.task.as_columns(y).astype(float)
        else:
            goal = (problem.space.forward(y, 0) if problem.numeric else y)[:, 0]
        weights = rows.of(problem.loss_weights)[:, 0]
        model.fit(table, goal, **({"sample_weight": weights} if np.ptp(weights) else {}))
    except (TypeError, ValueError) as error:
        raise KblendError(
            f"The meta-model {name} could not be fitted: {error}. Change it, or its parameters."
        ) from error
    return Estimated(
        model,
        space,
        problem.space if problem.numeric else None,
        problem.columns,
        problem.source.features is not None,
    )


def seeded(estimator: Any, seed: int) -> Any:
    """The estimator, with `seed` for every random state that was left unset."""
    unset = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed)) if unset else estimator


def _table(space: Space, batch: Batch) -> Array:
    return np.hstack([model_table(space, batch).T, batch.features], dtype=float)
