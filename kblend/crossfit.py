"""Fit each candidate on every fold's training rows, and predict the rows that it did not see."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kblend import decisions
from kblend.decisions import Effort, Rule
from kblend.methods.base import Candidate, Decided, Fitted, JointCandidate, Plan, predictions
from kblend.metrics.losses import logit, sigmoid
from kblend.parallel import lanes, run, threaded
from kblend.problem import Problem, Rows
from kblend.progress import progress
from kblend.task import Array

_COMMON_ROWS = 4000


@dataclass(frozen=True)
class Tried:
    """A candidate after cross-fitting."""

    name: str
    fitted: Fitted  # on all rows
    rule: Rule | None  # likewise; None if the rule is to come from held-out scores
    scores: Array  # held out, for every row of the problem
    submitted: Array  # held out and decided, for the scored rows
    hurried: bool  # the time limit ended some fit early


@dataclass(frozen=True)
class _FoldFit:
    fitted: Fitted
    rule: Rule | None
    scores: Array | None
    hurried: bool


def cross_fit(problem: Problem, plan: Plan, deadline: float | None = None) -> list[Tried]:
    """The candidates that finished on every fold, in the plan's order. The first always does."""
    held_out = [None, *problem.scored_folds]
    separate = [candidate for candidate in plan.candidates if isinstance(candidate, Candidate)]
    joint = [candidate for candidate in plan.candidates if isinstance(candidate, JointCandidate)]
    # Wall-clock budgets, because a cluster's clocks are not ours. A fifth is kept for what follows the fits.
    waves = -(-len(held_out) // lanes())
    budget = None if deadline is None else (deadline - time.monotonic()) * (0.4 if joint else 0.8) / waves
    effort = plan.decisions if plan.choice == "pick" else None
    results = []
    if separate:
        with progress("Cross-fitting", len(held_out)) as advance:
            for result in run(_fit_fold, problem, [(fold, separate, effort, budget) for fold in held_out]):
                results.append(result)
                advance()
    finished: list[tuple[Candidate | JointCandidate, Sequence[_FoldFit]]]
    finished = list(zip(separate, zip(*results, strict=False), strict=False))
    for candidate in joint:
        if deadline is None or not finished or time.monotonic() < deadline:
            pairs = zip(held_out, candidate.fit_all(problem, held_out, deadline), strict=True)
            fits = threaded(lambda p: _held_out(problem.training(p[0]), p[0], [p[1]], effort)[0], pairs)
            finished.append((candidate, fits))
    # By time, the first block has no held-out scores. The simplest fit stands in for all, so it favours none.
    head = predictions([finished[0][1][1].fitted], problem.rows([0])) if problem.by_time else []
    return threaded(lambda pair: _tried(problem, plan, *pair, head), finished)


def cross_fit_rule(problem: Problem, scores: Array, effort: Effort, calibrated: bool) -> Array:
    """Submitted values for the scored rows, each fold decided by a rule fitted to the other folds' scores."""
    if not decisions.is_fitted(problem, effort, calibrated):
        return decisions.plain_rule(problem).apply(scores[problem.edges[problem.scored_folds[0]] :])

    def of_fold(fold: int) -> Array:
        seen = problem.training(fold)
        return decisions.fit_rule(seen, seen.of(scores), effort, calibrated).apply(
            problem.rows([fold]).of(scores)
        )

    return np.vstack([of_fold(fold) for fold in problem.scored_folds])


def on_one_scale(problem: Problem, fits: list[Fitted], scores: list[Array]) -> list[Array]:
    """Each fold's held-out scores, rid of the fold's own shift and stretch where only their order counts.

    A submission comes from one fit, so the small differences between the folds' calibrations would lower a
    pooled AUC for nothing. The fits are compared on the same rows, and no label is read.
    """
    if not problem.metric.order_only or problem.scorer.multiclass or not all(fit.calibrated for fit in fits):
        return scores
    forward, back = (np.asarray, np.asarray) if problem.numeric else (logit, sigmoid)
    common = np.array([forward(values) for values in predictions(fits, problem.rows().sample(_COMMON_ROWS))])
    centres, spreads = common.mean(1), common.std(1) + 1e-12
    return [
        back((forward(own) - centre) * (spreads.mean(0) / spread) + centres.mean(0))
        for own, centre, spread in zip(scores, centres, spreads, strict=True)
    ]


def _fit_fold(
    problem: Problem, job: tuple[int | None, list[Candidate], Effort | None, float | None]
) -> list[_FoldFit]:
    fold, candidates, effort, budget = job
    rows, started = problem.training(fold), time.monotonic()
    rows.clock.stop_at = None if budget is None else started + budget
    fits: list[Fitted] = []
    for candidate in candidates:
        spent = time.monotonic() - started
        if fits and budget is not None and spent * (1 + 1 / len(fits)) > budget:
            break
        fits.append(candidate.fit(rows))
    rows.memo.clear()
    return _held_out(rows, fold, fits, effort)


def _held_out(rows: Rows, fold: int | None, fits: list[Fitted], effort: Effort | None) -> list[_FoldFit]:
    rules = [None if effort is None else rule_on_fitted(rows, fitted, effort) for fitted in fits]
    fits = [fitted.fitted if isinstance(fitted, Decided) else fitted for fitted in fits]
    scores = [None] * len(fits) if fold is None else predictions(fits, rows.problem.rows([fold]))
    return [_FoldFit(*each, rows.clock.rang) for each in zip(fits, rules, scores, strict=True)]


def rule_on_fitted(rows: Rows, fitted: Fitted, effort: Effort) -> Rule:
    """The decision rule for a fit, from its scores on the rows that it was fitted to."""
    if isinstance(fitted, Decided):
        return fitted.rule
    if not decisions.is_fitted(rows.problem, effort, fitted.calibrated):
        return decisions.plain_rule(rows.problem)
    sample = decisions.sample_for_rule(rows)
    return decisions.fit_rule(sample, predictions([fitted], sample)[0], effort, fitted.calibrated)


def _tried(
    problem: Problem,
    plan: Plan,
    candidate: Candidate | JointCandidate,
    fits: Sequence[_FoldFit],
    head: list[Array],
) -> Tried:
    final, *folds = fits
    parts = on_one_scale(
        problem, [f.fitted for f in folds], [f.scores for f in folds if f.scores is not None]
    )
    scores = np.vstack(head + parts)
    if final.rule is None:
        submitted = cross_fit_rule(problem, scores, "needed", final.fitted.calibrated)
    else:
        submitted = np.vstack([f.rule.apply(own) for f, own in zip(folds, parts, strict=True) if f.rule])
    return Tried(candidate.name, final.fitted, final.rule, scores, submitted, any(f.hurried for f in fits))
