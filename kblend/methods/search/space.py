"""What a search may vary, and the blend that a trial's parameters stand for."""

from dataclasses import replace
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from kblend.errors import KblendError, unknown
from kblend.methods import FUSERS
from kblend.methods.base import Fitted, for_targets, predictions
from kblend.methods.fixed import fusion, meaning
from kblend.methods.fusers import Average
from kblend.methods.linear import Linear, best_average
from kblend.methods.singles import single_merits
from kblend.methods.subsets import Subsets, by_importance
from kblend.methods.voting import Vote
from kblend.problem import Problem, Rows
from kblend.saved import part
from kblend.task import Array

Params = dict[str, Any]
SOLVER = "solver"  # the direct solver's own space: log-odds, log1p or raw
_MOST_SEARCHED = 24
_MOST_SHIFTS = 12
_REACH = 0.5  # of each weight from its start
_SHIFT_REACH = 3.0  # in log-odds, or in typical errors


@part
class Freedom:
    """What the user lets the search vary."""

    fusers: tuple[str, ...]
    power: float | None
    subset: bool
    negative: bool
    max_models: int | None

    @classmethod
    def of(
        cls,
        problem: Problem,
        fuser: str | None,
        power: float | None,
        subset: bool,
        negative: bool,
        most: int | None,
    ) -> "Freedom":
        if most is not None and most < 1:
            raise KblendError(f"--max-models is {most}. Give 1 or more.")
        if subset and fuser is not None:
            raise KblendError(
                "--subset refits a linear stack on each subset, so it takes no --fuser. Drop one."
            )
        if power is not None and fuser != "power":
            raise KblendError("--power is the exponent of the power mean. Add --fuser power.")
        if fuser == "any":
            fusers = [
                SOLVER,
                *(name for name in FUSERS if name in _ANY and _refusal(problem, name, negative) is None),
            ]
        elif fuser is None:
            fusers = [SOLVER]
        elif fuser not in FUSERS or fuser == "majority":
            raise unknown(
                "searchable fuser", fuser, [*(name for name in FUSERS if name != "majority"), "any"]
            )
        elif refusal := _refusal(problem, fuser, negative):
            raise refusal
        else:
            fusers = [fuser]
        return cls(tuple(fusers), power, subset, negative, most)


_ANY = ("mean", "geometric", "power", "median", "rank", "log")


def _refusal(problem: Problem, fuser: str, negative: bool) -> KblendError | None:
    weights = np.ones(problem.models)
    if negative and problem.models > 1:
        weights[0] = -0.5
    if fuser == "rank" and problem.row_wise:
        return KblendError("A search over ranks depends on the whole batch. Choose another fuser.")
    try:
        fusion(
            fuser, problem.source.values, problem.names, problem.task, weights, problem.metric, problem.seed
        )
    except KblendError as error:
        return error
    return None


@part
class SearchSpace:
    """Ranges that are centred on the solver's answer, so that every sampler starts near it."""

    freedom: Freedom
    names: tuple[str, ...]
    starts: tuple[Linear, ...]  # for each target
    searched: Array  # the models whose weights vary
    error_sizes: Array | None  # for each target; None where shifting and stretching change no score

    @classmethod
    def of(cls, rows: Rows, freedom: Freedom) -> "SearchSpace":
        problem, targets = rows.problem, range(rows.problem.y.shape[1])
        starts = [best_average(rows.target(t), freedom.negative) for t in targets]
        if freedom.max_models is not None and freedom.max_models < np.count_nonzero(_sizes(starts)):
            subsets = Subsets.of(rows, freedom.negative)
            members = by_importance(subsets)[: freedom.max_models]
            starts = [each.fit(members) for each in subsets]
        searched = np.lexsort((-single_merits(rows), -_sizes(starts)))[:_MOST_SEARCHED]
        sizes = None
        if not problem.metric.order_only:
            sizes, sample = np.ones(len(starts)), rows.sample(20_000)
            for t in targets if problem.numeric else ():
                own = sample.target(t)
                errors = own.problem.space.forward(predictions([starts[t]], own)[0], 0) - own.of(
                    own.problem.goal
                )
                sizes[t] = errors.std()
        return cls(freedom, problem.names, tuple(starts), np.sort(searched), sizes)

    def distributions(self) -> dict[str, BaseDistribution]:
        """Each parameter's range. `centre` has the same keys."""
        ranges: dict[str, BaseDistribution] = {}
        for name, value in self.centre().items():
            if name == "fuser":
                ranges[name] = CategoricalDistribution(self.freedom.fusers)
            elif name.startswith("use "):
                ranges[name] = IntDistribution(0, 1)
            else:
                reach = _SHIFT_REACH if name.startswith(("shift", "power")) else _REACH
                ranges[name] = FloatDistribution(value - reach, value + reach)
        return ranges

    def centre(self) -> Params:
        freedom, weights = self.freedom, self._mean_weights()
        if freedom.subset:
            return {
                f"use {name}": int(size > 0)
                for name, size in zip(self.names, _sizes(self.starts), strict=True)
            }
        params: Params = {f"weight {self.names[at]}": float(weights[at]) for at in self.searched}
        if len(freedom.fusers) > 1:
            params["fuser"] = SOLVER
        if "power" in freedom.fusers and freedom.power is None:
            params["power"] = 1.0
        if SOLVER in freedom.fusers and self.error_sizes is not None:
            params |= {"stretch": 1.0} | dict.fromkeys(self._shifts(), 0.0)
        return params

    def fuser(self, params: Params) -> str:
        return params.get("fuser", self.freedom.fusers[0])

    def build(self, rows: Rows, params: Params) -> Fitted:
        if self.freedom.subset:
            return self._refitted(rows, params)
        offsets, mean = np.zeros(len(self.names)), self._mean_weights()
        offsets[self.searched] = [params[f"weight {self.names[at]}"] for at in self.searched] - mean[
            self.searched
        ]
        kept = self._capped(np.abs(mean + offsets) if self.freedom.negative else mean + offsets)
        fuser, problem = self.fuser(params), rows.problem
        if fuser != SOLVER:
            weights, means = self._moved(mean, offsets, kept), meaning(problem.task, problem.source.values)
            if fuser == "vote":
                return Vote(weights, problem.seed, "first", meaning=means)
            power = params.get("power", 1.0) if self.freedom.power is None else self.freedom.power
            return Average(fuser, weights, means, power)
        shifts = np.array([params.get(name, 0.0) for name in self._shifts()] or [0.0])
        stretch, parts = params.get("stretch", 1.0), []
        for t, start in enumerate(self.starts):
            own = shifts[t] if len(self.starts) > 1 and len(shifts) > 1 else shifts
            intercepts = stretch * start.intercepts + own * (
                0 if self.error_sizes is None else self.error_sizes[t]
            )
            weights = self._moved(start.weights, offsets, kept)
            parts.append(replace(start, weights=weights, scale=stretch * start.scale, intercepts=intercepts))
        return for_targets(parts)

    def _refitted(self, rows: Rows, params: Params) -> Fitted:
        subsets = Subsets.of(rows, self.freedom.negative)
        members = np.flatnonzero([params[f"use {name}"] for name in self.names])
        members = members if len(members) else np.array([_sizes(self.starts).argmax()])
        while len(members) > (self.freedom.max_models or len(members)):
            members = np.delete(
                members, np.sum([each.losses_without(members) for each in subsets], 0).argmin()
            )
        return for_targets([each.fit(members) for each in subsets])

    def _moved(self, weights: Array, offsets: Array, kept: Array) -> Array:
        moved = (weights + offsets if self.freedom.negative else np.maximum(weights + offsets, 0)) * kept
        return moved / moved.sum() if moved.sum() > 1e-3 else weights

    def _capped(self, sizes: Array) -> Array:
        kept = np.zeros(len(sizes), bool)
        kept[np.argsort(-sizes, kind="stable")[: self.freedom.max_models]] = True
        return kept

    def _mean_weights(self) -> Array:
        return np.mean([start.weights for start in self.starts], 0)

    def _shifts(self) -> list[str]:
        """A shift for each target or class. Many targets share one, and many classes get none."""
        count = len(self.starts) * len(self.starts[0].intercepts)
        if count == 1 or (count > _MOST_SHIFTS and len(self.starts) > 1):
            return ["shift"]
        return [f"shift {at}" for at in range(count)] if count <= _MOST_SHIFTS else []


def _sizes(starts: list[Linear] | tuple[Linear, ...]) -> Array:
    return np.abs([start.weights for start in starts]).mean(0)
