"""The default sampler, and Optuna's own by name."""

import copy
import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from kblend.errors import KblendError, unknown

DEFAULT = "local"
_STEPS = np.log([0.01, 0.4])  # as shares of a parameter's range
_SETTINGS: dict[str, dict[str, Any]] = {
    "tpe": {"multivariate": True, "constant_liar": False},  # their defaults differ between Optuna's versions
    "cmaes": {"warn_independent_sampling": False},
}


class LocalSampler(BaseSampler):
    """Moves a few of the best trial's parameters, by a step whose size is itself random.

    It keeps no state but the study, so it resumes and shares a search without loss.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        try:
            self._best = study.best_trial
        except ValueError:  # no trial is complete
            return {}
        return self._best.distributions

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        params, names, random = dict(self._best.params), list(search_space), self._random
        # A weight is one of many, while a shift or a stretch moves every row: those get half of the moves.
        special = np.array([not name.startswith(("weight ", "use ")) for name in names])
        odds = 1 / np.where(special, special.sum(), len(names) - special.sum())
        count = min(len(names), random.geometric(0.5))
        step = np.exp(random.uniform(*_STEPS))
        for at in random.choice(len(names), count, replace=False, p=odds / odds.sum()):
            params[names[at]] = self._moved(params[names[at]], search_space[names[at]], step)
        return params

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        sampler = optuna.samplers.RandomSampler(int(self._random.integers(2**31)))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def _moved(self, value: Any, distribution: Any, step: float) -> Any:
        if isinstance(distribution, CategoricalDistribution):
            return distribution.choices[self._random.integers(len(distribution.choices))]
        low, high = distribution.low, distribution.high
        if not isinstance(distribution, FloatDistribution):
            return low + high - value
        return min(max(value + step * (high - low) * self._random.normal(), low), high)


def make_sampler(sampler: str | BaseSampler, seed: int) -> BaseSampler:
    """A sampler of its own for one study."""
    if isinstance(sampler, BaseSampler):
        return copy.deepcopy(sampler)
    known: dict[str, Any] = {DEFAULT: LocalSampler}
    for name in optuna.samplers.__all__:
        if name.endswith("Sampler") and name not in (
            "BaseSampler",
            "BaseGASampler",
            "GridSampler",
            "PartialFixedSampler",
            "BruteForceSampler",
        ):
            known[name.removesuffix("Sampler").lower()] = getattr(optuna.samplers, name)
    key = str(sampler).lower().replace("-", "").removesuffix("sampler")
    if key not in known:
        raise unknown("sampler", str(sampler), known)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return known[key](seed=seed, **_SETTINGS.get(key, {}))
    except ImportError as error:
        raise KblendError(f"The {key} sampler needs a package that is not installed: {error}") from error
