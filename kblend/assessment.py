"""Measure a fitted blend against its models, and put the figures in a summary."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kblend import decisions
from kblend.batches import Source
from kblend.correlation import between_models
from kblend.crossfit import cross_fit_rule
from kblend.errors import some
from kblend.methods.base import Fitted, Plan, predictions
from kblend.methods.fold_means import ForFoldMeans
from kblend.methods.singles import single_merits
from kblend.methods.voting import Vote
from kblend.metrics import Metric
from kblend.parallel import threaded, together
from kblend.pool import Model, Pool, messages
from kblend.problem import Problem, Rows
from kblend.recipe import Recipe
from kblend.saved import can_save
from kblend.summary import LEAST_WEIGHT, CandidateRow, ModelRow, Summary, finite
from kblend.task import Array
from kblend.uncertainty import merits_on_draws, standard_error
from kblend.validation import Outcome

_SHORTLIST = 3
_SAMPLE = 4000
_COPY = 0.99999


@dataclass(frozen=True, eq=False)
class Evidence:
    """A blend's held-out predictions, for the problem's scored rows."""

    problem: Problem
    scores: Array
    submitted: Array


def unscored_summary(pool: Pool, recipe: Recipe, method: str, metric: Metric | None) -> Summary:
    weights = recipe.fitted.model_weights()
    assert weights is not None
    return Summary(
        task=pool.task.kind,
        method=method,
        description=recipe.fitted.describe(),
        models=_model_rows(pool, recipe, weights, {}, {}),
        understood=pool.understood,
        notes=(*messages(pool.findings, "note"), *_vote_notes(pool, recipe)),
        warnings=messages(pool.findings, "warning"),
        metric=metric.name if metric else None,
        decision=recipe.rule.describe(),
    )


def scored_summary(
    pool: Pool, problem: Problem, plan: Plan, outcome: Outcome, recipe: Recipe, method: str, assumed: bool
) -> Summary:
    rows, fitted, sign = problem.scored(), outcome.fitted, problem.scorer.sign
    as_fitted = fitted.fitted if isinstance(fitted, ForFoldMeans) else fitted
    fit_score = rows.score(outcome.rule.apply(predictions([as_fitted], rows)[0]))
    problem.source.memo.clear()  # the transformed copy has had its last use, and memory is at its peak
    best, baseline = best_single(problem)
    weights = fitted.model_weights()
    kind = "contribution" if weights is None else "weight" if fitted.linear else "linear weight"
    weights = _contributions(problem, fitted) if weights is None else weights

    def measure(submitted: Array) -> tuple[float, Array]:
        return rows.merit(submitted), merits_on_draws(rows, submitted)

    entries = [
        (tried.name, tried.submitted, s) for tried, s in zip(outcome.tried, outcome.shares, strict=True)
    ]
    entries += [(method, outcome.submitted, 1)] if len(entries) > 1 else []
    summary, (base_merit, base_draws), *measured = together(
        partial(_unmeasured, pool, problem, plan, outcome, recipe, method, weights),
        partial(measure, baseline),
        *(partial(measure, submitted) for _, submitted, _ in entries),
    )
    compared = [
        CandidateRow(
            name,
            finite(sign * merit),
            finite(merit - base_merit),
            finite(standard_error(draws, base_draws)),
            float(share),
        )
        for (name, _, share), (merit, draws) in zip(entries, measured, strict=True)
    ]
    candidates, result = compared[: len(outcome.tried)], compared[-1]
    if method != "best":
        candidates.insert(0, CandidateRow("best", finite(sign * base_merit), 0.0, 0.0, 0.0))
    by_fold = zip(problem.scored_folds, *map(problem.by_fold, (outcome.submitted, baseline)), strict=True)
    return replace(
        summary,
        metric_assumed=assumed,
        weight_kind=kind,  # type: ignore[arg-type]
        cv_score=result.cv_score,
        fit_score=finite(fit_score),
        best_model=pool.names[best],
        best_score=finite(sign * base_merit),
        gain=result.gain,
        gain_error=result.error,
        fold_gains=tuple(
            finite((r := problem.rows([k])).merit(ours) - r.merit(its)) for k, ours, its in by_fold
        ),
        candidates=tuple(candidates),
    )


def best_single(problem: Problem) -> tuple[int, Array]:
    """The best model and its submitted values. To be a fair rival, it gets a decision rule of its own."""
    rows, tuned = problem.scored(), decisions.is_fitted(problem, "needed", False)
    shortlist = np.argsort(-single_merits(rows), kind="stable")[: _SHORTLIST if tuned else 1]

    def decided(model: int) -> list[tuple[int, Array]]:
        scores = problem.source.ordered(problem.source.values[model]).astype(float, copy=False)
        efforts: list[decisions.Effort] = ["plain", "needed"] if tuned else ["plain"]
        return [(int(model), cross_fit_rule(problem, scores, effort, False)) for effort in efforts]

    entries = [entry for pair in threaded(decided, shortlist) for entry in pair]
    return entries[0] if len(entries) == 1 else max(entries, key=lambda entry: rows.merit(entry[1]))


def model_scores(pool: Pool, rows: Rows) -> dict[str, float | None]:
    """Every model's score on these rows, with no tuned rule; for one left out, on those that it has."""
    problem = rows.problem
    assert problem.source.order is not None
    scores = dict(zip(pool.names, map(finite, problem.scorer.sign * single_merits(rows)), strict=True))
    for model in pool.models:
        if model.left_out and model.oof is not None:
            values = model.oof[rows.of(problem.source.order)].astype(float)
            known = np.isfinite(values).all(1)
            if problem.task != pool.task:
                values = (values == np.array(problem.task.classes)).astype(float)
            if known.any():
                submitted = decisions.plain_rule(problem).apply(values[known])
                weights = None if rows.weights is None else rows.weights[known]
                scores[model.name] = finite(problem.scorer(rows.truth[known], submitted, weights))
    return scores


def _unmeasured(
    pool: Pool, problem: Problem, plan: Plan, outcome: Outcome, recipe: Recipe, method: str, weights: Array
) -> Summary:
    notes = [*messages(pool.findings, "note"), *plan.notes(outcome.shares), *_vote_notes(pool, recipe)]
    if outcome.unfinished:
        notes.append(f"The time limit left no time for: {some(outcome.unfinished, 12)}.")
    if not can_save(recipe):
        notes.append(
            "This blend holds your own estimator, so it cannot be saved or replayed: that takes a pickle."
        )
    warnings = list(messages(pool.findings, "warning"))
    if recipe.public:
        warnings.append(
            f"{some(recipe.public)} joins at a fixed weight. It has no OOF, so cv_score leaves it out."
        )
    if problem.source.features is not None and not outcome.fitted.uses_features:
        notes.append("The blend does not use the features.")
    if isinstance(outcome.fitted, ForFoldMeans):
        notes.append(
            "The test predictions are less noisy than the OOF, as means of fold models are, so the weights "
            "were adjusted for them. Both scores are from before that."
        )
    scores = model_scores(pool, problem.scored())
    return Summary(
        task=problem.task.kind,
        method=method,
        description=outcome.fitted.describe(),
        models=_model_rows(pool, recipe, weights, scores, _why_zero(problem, pool.names, weights, method)),
        understood=pool.understood,
        notes=tuple(notes),
        warnings=tuple(warnings),
        metric=problem.metric.name,
        higher_is_better=problem.metric.higher_is_better,
        decision=outcome.rule.describe(),
        rows=len(problem.y),
        folding=problem.folding,
    )


def _model_rows(
    pool: Pool, recipe: Recipe, weights: Array, scores: dict[str, float | None], notes: dict[str, str]
) -> tuple[ModelRow, ...]:
    mix = np.ones(1) if recipe.public_mix is None else recipe.public_mix.weights
    by_name = dict(zip(pool.names, mix[0] * weights, strict=True))
    by_name |= dict(zip(recipe.public, mix[1:, None], strict=True))
    notes = notes | dict.fromkeys(recipe.public, "fixed; not in cv_score")

    def row(model: Model) -> ModelRow:
        own, note = by_name.get(model.name, np.zeros(1)), notes.get(model.name, model.left_out)
        by_target = tuple(own.tolist()) if len(own) > 1 else ()
        score = scores.get(model.name)
        return ModelRow(
            model.name, model.oof_source, model.test_source, score, float(own.mean()), by_target, note
        )

    return tuple(row(model) for model in pool.models)


def _why_zero(problem: Problem, names: tuple[str, ...], weights: Array, method: str) -> dict[str, str]:
    used = np.abs(weights).max(1) >= LEAST_WEIGHT
    if used.all() or not used.any() or method == "best":
        return {}
    likeness = between_models(problem.sample_values(_SAMPLE))
    notes = {}
    for at in np.flatnonzero(~used):
        nearest = int(np.where(used, likeness[at], -2).argmax())
        relation = "a copy of" if likeness[at, nearest] > _COPY else "covered by"
        notes[names[at]] = f"{relation} {names[nearest]}" if likeness[at, nearest] > 0.3 else "adds nothing"
    return notes


def _contributions(problem: Problem, fitted: Fitted) -> Array:
    """How far the blend moves when each model gives way to the mean of all, as shares of the total."""
    values, order, features = (
        problem.sample_values(_SAMPLE // 4),
        problem.source.order,
        problem.source.features,
    )
    assert order is not None
    features = None if features is None else features[problem.rows().sample(_SAMPLE // 4).of(order)]

    def blended() -> Array:
        return np.vstack([fitted.predict(batch) for batch in Source(values, features).batches()])

    whole, mean, moves = blended(), values.mean(0), np.zeros((len(values), 1))
    for model in range(len(values)):
        own, values[model] = values[model].copy(), mean if len(values) > 1 else mean.mean(0)
        moves[model] = np.abs(blended() - whole).mean()
        values[model] = own
    return moves / (moves.sum() or 1)


def _vote_notes(pool: Pool, recipe: Recipe) -> list[str]:
    vote = recipe.fitted
    if not isinstance(vote, Vote) or pool.test is None:
        return []
    unsettled = vote.count(recipe.recast(pool.test))[1]
    fate = "had no majority and were rejected" if vote.majority else "were tied"
    return (
        [f"{unsettled:,} of {pool.test.shape[1]:,} test rows {fate}."] if unsettled or vote.majority else []
    )
