"""Cross-fit a whole plan: each candidate once, then only the choice among them."""

from dataclasses import dataclass

import numpy as np

from kblend import decisions
from kblend.choice import Mixing, picked
from kblend.crossfit import Tried, cross_fit
from kblend.decisions import Rule
from kblend.methods.base import Fitted, Mixture, Plan
from kblend.parallel import threaded
from kblend.problem import Problem, Rows
from kblend.task import Array


@dataclass(frozen=True)
class Outcome:
    fitted: Fitted
    rule: Rule
    tried: list[Tried]
    shares: Array  # of each candidate in the result
    scores: Array  # held out from the fit and from the choice, for the scored rows
    submitted: Array
    unfinished: list[str]  # candidates that the time limit cut


def validate(problem: Problem, plan: Plan, deadline: float | None = None) -> Outcome:
    """Fit the plan, with held-out predictions of the whole procedure."""
    tried = cross_fit(problem, plan, deadline)
    names = {candidate.name for candidate in tried}
    unfinished = [candidate.name for candidate in plan.candidates if candidate.name not in names]
    unfinished += [f"the last rounds of {candidate.name}" for candidate in tried if candidate.hurried]
    if plan.choice == "pick" and len(tried) == 1:
        (only,) = tried
        assert only.rule is not None
        scores = only.scores[-len(only.submitted) :]
        return Outcome(only.fitted, only.rule, tried, np.ones(1), scores, only.submitted, unfinished)
    calibrated = all(candidate.fitted.calibrated for candidate in tried)
    mixes = plan.choice == "mix" and len(tried) > 1 and not problem.loose
    mixing = Mixing(problem, [candidate.scores for candidate in tried]) if mixes else None

    def chosen(fold: int | None) -> tuple[Array, Rule | None, Array, Array]:
        """The shares and the rule that the other folds call for, and the fold's own scores and values."""
        seen, held = problem.training(fold), problem.rows([] if fold is None else [fold])
        if mixing is None:
            shares = np.eye(len(tried))[picked(problem, fold, [candidate.submitted for candidate in tried])]
        else:
            shares = mixing.shares(seen)
        scores, winner = _mixed(tried, shares, held), tried[shares.argmax()]
        if plan.choice == "pick":
            values = (
                scores
                if fold is None
                else problem.by_fold(winner.submitted)[problem.scored_folds.index(fold)]
            )
            return shares, winner.rule, scores, values
        rule = decisions.plain_rule(problem)
        if decisions.is_fitted(problem, plan.decisions, calibrated):
            sample = decisions.sample_for_rule(seen)
            rule = decisions.fit_rule(sample, _mixed(tried, shares, sample), plan.decisions, calibrated)
        return shares, rule, scores, scores if fold is None else rule.apply(scores)

    (final, rule, _, _), *folds = threaded(chosen, [None, *problem.scored_folds])
    assert rule is not None
    kept = tuple(tried[at].fitted for at in np.flatnonzero(final))
    fitted = kept[0] if len(kept) == 1 else Mixture(kept, final[final > 0])
    scores, submitted = np.vstack([fold[2] for fold in folds]), np.vstack([fold[3] for fold in folds])
    return Outcome(fitted, rule, tried, final, scores, submitted, unfinished)


def _mixed(tried: list[Tried], shares: Array, rows: Rows) -> Array:
    total = np.zeros((len(rows), rows.problem.columns))
    for at in np.flatnonzero(shares) if len(rows) else ():
        total += shares[at] * rows.of(tried[at].scores)
    return total
