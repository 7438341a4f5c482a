"""The meta-models of `stack`, and the candidates of `auto`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kblend.errors import KblendError, unknown
from kblend.methods.base import Candidate, EachTarget, Fitted, JointCandidate, Plan
from kblend.methods.corrections import BASE_STRENGTH, MOST_ROWS, gated, with_features
from kblend.methods.estimator import estimated
from kblend.methods.kernels import SHAPES, kernel
from kblend.methods.linear import best_average, ridge_stack
from kblend.methods.selection import best_single
from kblend.methods.trees import trees
from kblend.problem import Problem
from kblend.spaces import Quantiles, Space, Values

METAS = ("ridge", "lasso", "nonnegative", "gated", "kernel", "gbdt", "et")
INPUTS = ("raw", "logodds", "rank")
_SAME_AS = {
    "linear": "ridge",
    "logistic": "ridge",
    "trees": "gbdt",
    "extra_trees": "et",
    "probability": "raw",
}
_RIDGES = (300.0, BASE_STRENGTH, 3.0)
_GATES = (300.0, 40.0)
_KERNELS = (8.0, 1.0)
_FEW_ROWS_A_MODEL = 50
_SOME_ROWS = 1500
_MANY_ROWS = 20_000
_LEAST_NONLINEAR_ROWS = 200
_MOST_KERNEL_CLASSES = 30


def stack_plan(
    problem: Problem, *, meta: Any = "ridge", inputs: str | None = None, residual: bool = True
) -> Plan:
    if inputs is not None and _SAME_AS.get(inputs, inputs) not in INPUTS:
        raise unknown("kind of input", inputs, INPUTS)
    if inputs == "logodds" and problem.numeric:
        raise KblendError(
            "--inputs logodds needs probabilities, and the target is a number. Use raw or rank."
        )
    if isinstance(meta, str) and (meta := _SAME_AS.get(meta, meta)) not in METAS:
        raise unknown("meta-model", meta, METAS)
    grows_trees = isinstance(meta, str) and meta in ("gbdt", "et")
    if not residual and not grows_trees:
        raise KblendError("--no-residual is for trees. Add --meta gbdt or --meta et.")

    def on_inputs(fit: Callable[..., Fitted]) -> Callable[..., Fitted]:
        return lambda rows, **rest: fit(rows, space=_space(rows.problem, inputs), **rest)

    if not isinstance(meta, str):
        candidates = [
            Candidate(type(meta).__name__, EachTarget(partial(on_inputs(estimated), estimator=meta)))
        ]
    elif grows_trees and not residual:
        candidates = [Candidate(meta, EachTarget(partial(on_inputs(trees), boosted=meta == "gbdt")))]
    elif inputs is not None and (grows_trees or meta in ("gated", "kernel") or _has_features(problem)):
        raise KblendError(f"Here {meta} corrects the linear stack, which sets its own inputs. Drop --inputs.")
    elif grows_trees:
        candidates = [Candidate(meta, EachTarget(partial(trees, boosted=meta == "gbdt")))]
    elif meta == "gated":
        candidates = _path(meta, gated, _GATES)
    elif meta == "kernel":
        candidates = _path(meta, kernel, _KERNELS) + _shaped_kernels()
    elif _has_features(problem):
        if meta != "ridge":
            raise KblendError(
                f"The {meta} meta-model takes no --features. Use ridge, gated, kernel, gbdt or et."
            )
        candidates = _path("ridge + features", with_features, (1000.0, 30.0, 1.0))
    elif meta == "lasso":
        lasso = on_inputs(partial(ridge_stack, strength=0.1, non_negative=True))
        candidates = _path(meta, lambda rows, strength: lasso(rows, lasso=strength), (30.0, 3.0, 0.3))
    else:
        candidates = _path(meta, on_inputs(partial(ridge_stack, non_negative=meta == "nonnegative")), _RIDGES)
    return Plan(candidates, "mix")


def auto_plan(problem: Problem) -> Plan:
    candidates: list[Candidate | JointCandidate] = [Candidate("weights", EachTarget(best_average))]
    if problem.loose:
        candidates.append(Candidate("best of each fold", best_single))
    rows = len(problem.y)
    few = rows < _FEW_ROWS_A_MODEL * problem.models
    candidates += _path(
        "ridge", ridge_stack, _RIDGES[:2] if few else _RIDGES[1 : 3 if rows > _MANY_ROWS else 2]
    )
    if rows >= _LEAST_NONLINEAR_ROWS:
        candidates += _path("gated", gated, _GATES[1:])
        if problem.columns <= _MOST_KERNEL_CLASSES or not problem.scorer.multiclass:
            candidates += _auto_kernels(rows)
    if _has_features(problem):
        candidates += _path("ridge + features", with_features, (30.0,))
        candidates.append(Candidate("gbdt", EachTarget(partial(trees, boosted=True))))
    if problem.loose:
        from kblend.methods.search import sampled_search  # Optuna is slow to import

        search = sampled_search(problem, MOST_ROWS)
        return Plan([*candidates, *search.candidates], "mix", notes=search.notes, study=search.study)
    return Plan(candidates, "mix")


def _path(name: str, fit: Callable[..., Fitted], strengths: tuple[float, ...]) -> list[Candidate]:
    """A candidate for each strength of the penalty, firmest first."""
    return [
        Candidate(f"{name} {strength:g}", EachTarget(partial(fit, strength=strength)))
        for strength in strengths
    ]


def _auto_kernels(rows: int) -> list[Candidate]:
    """Few rows cannot choose among shapes, and on many the shapes add time and little else."""
    if _SOME_ROWS < rows <= _MANY_ROWS:
        return _shaped_kernels()
    return _path("kernel", kernel, (1.0 if rows <= _SOME_ROWS else 0.25,))


def _shaped_kernels() -> list[Candidate]:
    return [
        Candidate(f"kernel, {name}", EachTarget(partial(kernel, strength=strength, shape=shape)))
        for name, (shape, strength) in SHAPES.items()
    ]


def _has_features(problem: Problem) -> bool:
    return problem.source.features is not None


def _space(problem: Problem, inputs: str | None) -> Space:
    if inputs == "rank":
        return problem.memo("quantiles", lambda: Quantiles.of(problem.source.values))
    if inputs in (None, "logodds") or problem.numeric:
        return problem.space
    return problem.memo("probabilities", lambda: Values(0.0, 1.0, False))
