"""Which models earn their place in a linear blend, judged on held-out rows."""

from dataclasses import dataclass

import numpy as np

from kblend.crossfit import cross_fit_rule, on_one_scale
from kblend.methods.base import Fitted, for_targets, predictions
from kblend.methods.subsets import Subsets, by_importance, in_use
from kblend.parallel import run, threaded
from kblend.problem import Problem
from kblend.progress import progress
from kblend.summary import finite
from kblend.task import Array
from kblend.uncertainty import merits_on_draws, standard_error


@dataclass(frozen=True)
class Variant:
    """The blend of some of the models."""

    models: tuple[str, ...]
    cv_score: float | None
    loss: float | None  # against the blend of all; above 0 is worse, whatever the metric's direction
    error: float | None  # the standard error of that paired difference


@dataclass(frozen=True)
class Ablation:
    cv_score: float | None  # of the blend of all models
    without: dict[str, Variant]  # for each model, the blend of the others
    by_size: tuple[
        Variant, ...
    ]  # each fold picks its own models of that number; `models` is the pick on all rows
    smallest: Variant  # the first of those that is within one standard error of the blend of all


def ablate(problem: Problem, each_model: bool = True) -> Ablation:
    folds, rows, everyone = problem.scored_folds, problem.scored(), np.arange(problem.models)
    (final, order), *by_fold = run(_prepared, problem, [None, *folds])

    def submitted(members: list[Array]) -> Array:
        fits = [_fit(subsets, own) for (subsets, _), own in zip(by_fold, members, strict=True)]
        scores = [
            predictions([fitted], problem.rows([fold]))[0] for fold, fitted in zip(folds, fits, strict=True)
        ]
        head = predictions(fits[:1], problem.rows([0])) if problem.by_time else []
        return cross_fit_rule(problem, np.vstack(head + on_one_scale(problem, fits, scores)), "needed", True)

    whole = submitted([everyone] * len(folds))
    merit, draws = rows.merit(whole), merits_on_draws(rows, whole, 24)
    cv_score = finite(problem.scorer.sign * merit)
    order = order[: in_use(final).sum()]
    sizes = sorted({*range(1, 11), *np.geomspace(10, max(len(order), 10), 6).round().astype(int).tolist()})
    sizes = [size for size in sizes if size <= len(order)]
    ever_used = np.any([_fit(subsets, everyone).uses(problem.models) for subsets, _ in by_fold], 0)
    dropped = everyone if each_model and problem.models > 1 else everyone[:0]

    with progress("Leaving models out", len(sizes) + int(ever_used[dropped].sum())) as advance:

        def variant(shown: Array, members: list[Array]) -> Variant:
            values = submitted(members)
            own, error = rows.merit(values), standard_error(merits_on_draws(rows, values, 24), draws)
            advance()
            names = tuple(problem.names[at] for at in shown)
            return Variant(names, finite(problem.scorer.sign * own), finite(merit - own), finite(error))

        def without(model: int) -> Variant:
            others = np.delete(everyone, model)
            if not ever_used[model]:
                return Variant(tuple(problem.names[at] for at in others), cv_score, 0.0, 0.0)
            return variant(others, [others] * len(folds))

        by_size = threaded(lambda size: variant(order[:size], [own[:size] for _, own in by_fold]), sizes)
        losses = dict(zip(problem.names, threaded(without, dropped), strict=False))
    near = (each for each in by_size if each.loss is not None and each.loss <= (each.error or 0))
    return Ablation(cv_score, losses, tuple(by_size), next(near, by_size[-1]))


def _prepared(problem: Problem, held_out: int | None) -> tuple[list[Subsets], Array]:
    subsets = Subsets.of(problem.training(held_out))
    return subsets, by_importance(subsets)


def _fit(subsets: list[Subsets], members: Array) -> Fitted:
    return for_targets([each.fit(members) for each in subsets])
