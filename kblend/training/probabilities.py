"""Class probabilities from any classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier

from kblend.metrics.losses import sigmoid, softmax
from kblend.task import Array


class Probabilities(ClassifierMixin, BaseEstimator):
    """The classifier's own probabilities, else its squashed margins, else (or if `hard`) 1 for its label."""

    def __init__(self, estimator: Any, hard: bool = False) -> None:
        self.estimator = estimator
        self.hard = hard

    def fit(self, X: Any, y: Array) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        # Labels go in as they are, so that class_weight can name them. XGBoost takes only 0..K-1.
        last = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        coded = type(last).__module__.startswith("xgboost") or self.classes_.dtype.kind == "f"
        self.labels_ = np.arange(len(self.classes_)) if coded else self.classes_
        self.estimator_ = clone(self.estimator) if len(self.classes_) > 1 else DummyClassifier()
        self.estimator_.fit(X, self.labels_[codes])
        return self

    def predict_proba(self, X: Any) -> Array:
        model = self.estimator_
        if not self.hard and hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(X), float)
        if not self.hard and hasattr(model, "decision_function"):
            margins = np.asarray(model.decision_function(X), float)
            return softmax(margins) if margins.ndim == 2 else sigmoid(np.c_[-margins, margins])
        return (np.reshape(model.predict(X), (-1, 1)) == self.labels_).astype(float)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(1)]
