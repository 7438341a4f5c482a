"""One Optuna study on one set of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import TrialState

from kblend.crossfit import rule_on_fitted
from kblend.decisions import plain_rule
from kblend.methods.base import Decided, Fitted, predictions
from kblend.methods.search.samplers import make_sampler
from kblend.methods.search.space import Freedom, Params, SearchSpace
from kblend.methods.selection import best_single
from kblend.problem import Problem, Rows


@dataclass(frozen=True)
class Settings:
    freedom: Freedom
    sampler: Any
    by_fold: bool  # the objective is the mean over folds, and not the pooled score
    most_rows: int | None = None

    def rows(self, problem: Problem, held_out: int | None) -> Rows:
        return problem.training(held_out).sample(self.most_rows or len(problem.y))


def start_of(rows: Rows, freedom: Freedom) -> tuple[SearchSpace, Decided]:
    """The search space, and the better of its centre and the best single model on these rows."""

    def compute() -> tuple[SearchSpace, Decided]:
        space = SearchSpace.of(rows, freedom)
        centre, single = space.build(rows, space.centre()), best_single(rows)
        options = [
            Decided(centre, rule_on_fitted(rows, centre, "helpful")),
            Decided(single, plain_rule(rows.problem)),
            Decided(single, rule_on_fitted(rows, single, "needed")),
        ]
        return space, max(options, key=lambda option: _merit(rows, option))

    return rows.problem.memo(("start", freedom, *((span.start, span.stop) for span in rows.spans)), compute)


class Search:
    def __init__(
        self, rows: Rows, settings: Settings, space: SearchSpace | None = None, seed: int | None = None
    ) -> None:
        self.rows, self.settings = rows, settings
        own_space, self.start = start_of(rows, settings.freedom)
        self.space = space or own_space
        self.distributions = self.space.distributions()
        sampler = make_sampler(settings.sampler, rows.problem.seed if seed is None else seed)
        self.study = optuna.create_study(study_name="kblend", direction=direction_of(rows), sampler=sampler)

    @property
    def count(self) -> int:
        return len(self.study.get_trials(deepcopy=False))

    def step(self) -> None:
        """Run one trial. The first is the centre."""
        if not self.count:
            self.study.enqueue_trial(self.space.centre())
        trial = self.study.ask(self.distributions)
        score = self._score(self._decided(trial.params))
        if np.isfinite(score):
            self.study.tell(trial, score)
        else:
            self.study.tell(trial, state=TrialState.FAIL)

    def best_score(self) -> float | None:
        return self.study.best_value if self._any_complete() else None

    def result(self) -> Fitted:
        """The best trial's blend, or the start if no trial beat it."""
        found = [self._decided(self.study.best_params)] if self._any_complete() else []
        return max([self.start, *found], key=lambda option: _merit(self.rows, option))

    def _any_complete(self) -> bool:
        return bool(self.study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)))

    def _decided(self, params: Params) -> Decided:
        """A trial's blend. Its rule is the one fitted at the centre, so a trial costs one pass."""
        rows, space, fuser = self.rows, self.space, self.space.fuser(params)
        centre = space.centre
        rule = rows.memo(
            ("rule", fuser),
            lambda: rule_on_fitted(rows, space.build(rows, centre() | {"fuser": fuser}), "helpful"),
        )
        return Decided(space.build(rows, params), rule)

    def _score(self, blend: Decided) -> float:
        rows = self.rows
        submitted = blend.rule.apply(predictions([blend.fitted], rows)[0])
        if not self.settings.by_fold:
            return rows.score(submitted)
        folds = rows.memo("folds", lambda: [Rows(rows.problem, (span,)) for span in rows.spans])
        parts = np.split(submitted, np.cumsum([len(fold) for fold in folds[:-1]], dtype=int))
        scores = [
            score for fold, part in zip(folds, parts, strict=True) if np.isfinite(score := fold.score(part))
        ]
        return float(np.mean(scores)) if scores else np.nan


def direction_of(rows: Rows) -> StudyDirection:
    return StudyDirection.MAXIMIZE if rows.problem.metric.higher_is_better else StudyDirection.MINIMIZE


def _merit(rows: Rows, blend: Decided) -> float:
    return rows.merit(blend.rule.apply(predictions([blend.fitted], rows)[0]))
