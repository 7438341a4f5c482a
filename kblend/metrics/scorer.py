"""A metric bound to a task."""

from dataclasses import dataclass

import numpy as np

from kblend.metrics.table import Metric
from kblend.task import Array, Label


@dataclass(frozen=True)
class Scorer:
    """Scores submitted values: numbers as they are, labels as positions in `labels`."""

    metric: Metric
    multiclass: bool = False
    labels: tuple[Label, ...] = ()

    @property
    def sign(self) -> int:
        """Multiply a score by this to make higher better."""
        return 1 if self.metric.higher_is_better else -1

    @property
    def grades(self) -> Array:
        """The number that each label stands for: itself, or else its position."""
        numeric = not any(isinstance(label, str) for label in self.labels)
        return np.array(self.labels if numeric else range(len(self.labels)), float)

    def __call__(self, truth: Array, submitted: Array, weights: Array | None = None) -> float:
        """The score of (rows, columns) values against (rows, targets) truth; NaN where it is undefined."""
        metric = self.metric
        if metric.tally is not None:
            tallies = np.stack(
                [self.tallies(t, s, weights) for t, s in zip(truth.T, submitted.T, strict=True)], 1
            )
            if metric.over_labels and truth.shape[1] > 1 and len(self.labels) == 2:
                return float(metric.tally(*tallies[..., 1]))
            return float(metric.tally(*tallies).mean())
        assert metric.formula is not None
        if metric.takes in ("labels", "grades"):
            values = self.grades if metric.takes == "grades" else np.array(self.labels)
            truth, submitted = values[truth], values[submitted]
        elif self.multiclass and metric.takes == "ranking":
            present = np.flatnonzero(np.bincount(truth[:, 0]))
            truth, submitted = truth == present, submitted[:, present]
        elif self.multiclass:
            return metric.formula(truth[:, 0], submitted, weights)
        if metric.whole_table and truth.shape[1] > 1:
            return metric.formula(truth, submitted, weights)
        return float(
            np.mean([metric.formula(t, s, weights) for t, s in zip(truth.T, submitted.T, strict=True)])
        )

    def merit(self, truth: Array, submitted: Array, weights: Array | None = None) -> float:
        """The score as something to maximise, with an undefined one the worst of all."""
        score = self(truth, submitted, weights)
        return -np.inf if np.isnan(score) else self.sign * score

    def tallies(self, truth: Array, predicted: Array, weights: Array | None) -> Array:
        """The weight of hits, of predictions and of true rows in each class."""
        hits = (truth == predicted) * (1.0 if weights is None else weights)
        columns = (truth, hits), (predicted, weights), (truth, weights)
        return np.array([np.bincount(codes, w, len(self.labels)) for codes, w in columns], float)
