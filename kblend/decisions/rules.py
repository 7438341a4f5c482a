"""Rules that turn blended scores into submitted values."""

import numpy as np

from kblend.errors import some
from kblend.metrics.losses import logit, sigmoid, softmax
from kblend.saved import part
from kblend.task import Array


@part
class Rule:
    """Submits the scores as they are. Subclasses that decide labels give their positions."""

    def apply(self, scores: Array) -> Array:
        return scores

    def describe(self) -> str | None:
        return None


@part
class Bounds(Rule):
    """Clips one target, or snaps it to the nearest of the values that it takes."""

    values: Array
    snap: bool = False
    quiet: bool = False  # the metric's own domain, which is not worth a mention

    def apply(self, scores: Array) -> Array:
        if self.snap:
            return self.values[_count_below(midpoints(self.values), scores)]
        return scores.clip(self.values[0], self.values[-1])

    def describe(self) -> str | None:
        if self.quiet:
            return None
        if self.snap:
            return f"snapped to the {len(self.values):,} values that the labels take"
        return f"clipped to [{self.values[0]:g}, {self.values[-1]:g}]"


@part
class Calibration(Rule):
    scale: float
    intercepts: Array

    def apply(self, scores: Array) -> Array:
        z = self.scale * log_odds(scores) + self.intercepts
        return softmax(z) if scores.shape[1] > 1 else sigmoid(z)

    def describe(self) -> str:
        return f"calibrated (log-odds times {self.scale:.3f}, plus a shift)"


@part
class Cuts(Rule):
    """Cuts one target's score into ordered labels. Class probabilities first become an expected grade."""

    points: Array
    grades: Array | None = None

    def apply(self, scores: Array) -> Array:
        if self.grades is not None:
            return np.argsort(self.grades)[_count_below(self.points, scores @ self.grades[:, None])]
        return _count_below(self.points, scores)

    def describe(self) -> str:
        kind = "threshold" if len(self.points) == 1 else "cut-points"
        return f"{kind} {some((f'{point:.4g}' for point in self.points), 8)}"


@part
class Likeliest(Rule):
    """The class, or the `top` classes, with the highest probability times multiplier."""

    multipliers: Array
    top: int = 1

    def apply(self, scores: Array) -> Array:
        weighted = scores * self.multipliers
        if self.top == 1:
            return weighted.argmax(1)[:, None]
        return np.argsort(-weighted, kind="stable")[:, : self.top].copy()

    def describe(self) -> str:
        if np.ptp(self.multipliers):
            return (
                f"the likeliest class after multiplying by {some((f'{m:.3g}' for m in self.multipliers), 8)}"
            )
        return "the likeliest class" if self.top == 1 else f"the {self.top} likeliest classes"


@part
class ByColumn(Rule):
    """A rule of its own for each target."""

    rules: tuple[Rule, ...]

    def apply(self, scores: Array) -> Array:
        return np.hstack([rule.apply(scores[:, at : at + 1]) for at, rule in enumerate(self.rules)])

    def describe(self) -> str | None:
        texts = [rule.describe() for rule in self.rules]
        return f"by target: {some((text or 'as it is' for text in texts), 3)}" if any(texts) else None


def midpoints(values: Array) -> Array:
    return (values[1:] + values[:-1]) / 2


def _count_below(points: Array, scores: Array) -> Array:
    if len(points) > 40:
        return np.searchsorted(points, scores)
    counts = np.zeros(scores.shape, np.uint8)
    for point in points:  # a binary search mispredicts its branches, which costs more than these passes
        counts += scores > point
    return counts.astype(np.intp)


def log_odds(probabilities: Array, floor: float = 1e-6) -> Array:
    if probabilities.shape[1] == 1:
        return logit(probabilities, floor)
    return np.log(np.maximum(probabilities, floor))
