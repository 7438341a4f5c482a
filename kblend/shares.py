"""The weights that a user fixes, matched to models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kblend.errors import KblendError, some, unknown
from kblend.pool import Pool
from kblend.task import Array

Weights = Sequence[float] | Mapping[str, float] | None


@dataclass(frozen=True)
class Fixed:
    weights: Array | None  # for pool.names
    public: dict[str, float]  # each test-only model's share of the result


def fixed_weights(pool: Pool, weights: Weights) -> Fixed:
    """Match weights, in the order in which the models were given or by name."""
    if weights is None:
        return Fixed(None, {})
    test_only = [m.name for m in pool.models if m.left_out and m.oof is None and m.test is not None]
    by_name = _by_name(pool, weights, test_only)
    public = {name: by_name[name] for name in sorted(test_only) if by_name.get(name)}
    if any(not weight > 0 for weight in public.values()):
        raise KblendError(f"A test-only model needs a weight above 0, but got {some(public.values())}.")
    if by_name.keys() <= set(test_only):
        if sum(public.values()) >= 1:
            raise KblendError(
                f"The weight of {some(public)} is a share of the result, so it must be under 1, as in "
                f"--weights {next(iter(public))}=0.3."
            )
        return Fixed(None, public)
    if missing := [name for name in pool.names if name not in by_name]:
        raise KblendError(f"--weights gives none for {some(missing)}. Give each model one; 0 leaves it out.")
    own = np.array([by_name[name] for name in pool.names])
    total = own.sum() + sum(public.values())
    return Fixed(own, {name: float(weight / total) for name, weight in public.items()})


def _by_name(
    pool: Pool, weights: Sequence[float] | Mapping[str, float], test_only: list[str]
) -> dict[str, float]:
    names = [model.name for model in pool.models]
    pairs = list(weights.items()) if hasattr(weights, "items") else None
    if pairs is None:
        ordered = names if len(weights) == len(names) else [name for name in names if name not in test_only]
        if len(weights) != len(ordered):
            raise KblendError(
                f"There are {len(weights)} weights for {len(ordered)} models ({some(ordered, 8)}). "
                "Give one for each, in that order or as name=weight."
            )
        pairs = list(zip(ordered, weights, strict=True))
    for name, _ in pairs:
        if name not in names:
            raise unknown("model", str(name), names)
    try:
        return {name: float(weight) for name, weight in pairs}
    except (TypeError, ValueError) as error:
        raise KblendError(f"A weight is not a number: {error}. Give them as 3,2,2 or name=weight.") from None
