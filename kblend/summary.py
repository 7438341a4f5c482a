"""What a run found, as plain data. The terminal, HTML and JSON reports are views of it."""

from math import isfinite
from typing import Literal

from kblend.saved import part

LEAST_WEIGHT = 5e-5  # a smaller weight prints as zero
NOISE_ERRORS = 2  # a gain counts as real beyond this many standard errors


@part
class ModelRow:
    name: str
    oof: str | None  # where its predictions came from
    test: str | None
    score: float | None = None  # with no tuned decision rule
    weight: float = 0.0
    target_weights: tuple[float, ...] = ()  # where each target has its own; `weight` is then their mean
    note: str | None = None  # why it is left out, or has no weight


@part
class CandidateRow:
    method: str
    cv_score: float | None
    gain: float | None  # over the best single model; above 0 is better, whatever the metric's direction
    error: float | None  # the standard error of that paired difference
    share: float  # in the result


@part
class Summary:
    task: str
    method: str
    description: str
    models: tuple[ModelRow, ...]
    understood: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    metric: str | None = None
    metric_assumed: bool = False
    higher_is_better: bool | None = None
    weight_kind: Literal["weight", "linear weight", "contribution"] = "weight"
    decision: str | None = None
    rows: int = 0
    folding: str | None = None
    cv_score: float | None = None
    fit_score: float | None = None
    best_model: str | None = None
    best_score: float | None = None  # with its own cross-fitted rule where the metric takes labels
    gain: float | None = None
    gain_error: float | None = None
    fold_gains: tuple[float | None, ...] = ()
    candidates: tuple[CandidateRow, ...] = ()

    @property
    def beyond_noise(self) -> bool:
        return self.gain_error is not None and abs(self.gain or 0) > NOISE_ERRORS * self.gain_error

    @property
    def verdict(self) -> str:
        """One sentence on whether the gain is beyond noise."""
        if self.cv_score is None:
            return "Nothing was scored." if self.rows else "There are no labels, so nothing was scored."
        rival = f"the best single model ({self.best_model})"
        if not self.gain:
            return f"It scores the same as {rival}."
        size = f"{abs(self.gain):.2g}"
        if self.gain_error is None:
            judgement = "with too few rows to tell that from noise"
        else:
            size += f" ± {self.gain_error:.2g}"
            judgement = f"which is {'beyond' if self.beyond_noise else 'within'} noise"
        if self.gain < 0:
            rival = f"the model that is best in hindsight ({self.best_model})"
        return f"On held-out rows it {'beats' if self.gain > 0 else 'trails'} {rival} by {size}, {judgement}."


def finite(value: float) -> float | None:
    """A figure for a summary: None where it is undefined."""
    return float(value) if isfinite(value) else None
