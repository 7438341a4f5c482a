"""Refit the linear blend on any subset of the models, with no pass over the rows.

Around the best weighted average the stand-in loss is close to a quadratic, and for squared error it is one.
"""

import numpy as np

from kblend.methods.linear import Linear, best_average, objective, scaled_loss
from kblend.problem import Rows
from kblend.solver import Prior, Quadratic, minimise
from kblend.task import Array

_RIDGE = 1.0  # nats; lets copies share their weight


class Subsets:
    """For a problem with one target."""

    def __init__(self, rows: Rows, negative: bool) -> None:
        self.space, self.models, self.negative = rows.problem.space, rows.problem.models, negative
        self.whole = best_average(rows, negative)
        loss = objective(rows, self.space, scaled_loss(rows, self.whole))
        theta = self.whole.theta
        self.hessian = loss.hessian(theta)
        self.slope = loss.value_and_gradient(theta)[1] - self.hessian @ theta

    @classmethod
    def of(cls, rows: Rows, negative: bool = False) -> "list[Subsets]":
        """One for each target."""
        targets = range(rows.problem.y.shape[1])
        return rows.memo(("subsets", negative), lambda: [cls(rows.target(t), negative) for t in targets])

    def fit(self, members: Array) -> Linear:
        """The stack of the models at these positions."""
        theta, _ = self._solve(members)
        weights, total = np.zeros(self.models), float(theta[: len(members)].sum())
        if abs(total) < 1e-3:  # none is of use: stay near the base rate, yet keep an order
            weights[members], total = 1 / len(members), 1e-3
        else:
            weights[members] = theta[: len(members)] / total
        return Linear(self.space, self.space, weights, total, theta[len(members) :], False)

    def losses_without(self, members: Array) -> Array:
        """How much the loss rises without each member, if the others' weights may take any sign."""
        theta, hessian = self._solve(members)
        inverse = np.linalg.pinv(hessian, hermitian=True)
        return (np.square(theta) / np.maximum(np.diag(inverse), 1e-300))[: len(members)] / 2

    def _solve(self, members: Array) -> tuple[Array, Array]:
        kept = np.append(members, np.arange(self.models, len(self.slope)))
        hessian, centre = self.hessian[np.ix_(kept, kept)], np.zeros(len(kept))
        centre[: len(members)] = 1 / len(members)
        prior = Prior(centre, _RIDGE * np.eye(len(kept)), non_negative=not self.negative)
        return minimise(
            Quadratic(hessian, self.slope[kept], len(members)), prior, centre
        ), hessian + prior.ridge


def in_use(subsets: list[Subsets]) -> Array:
    """For each model, whether the blend of all gives it a weight."""
    return np.any([each.whole.weights != 0 for each in subsets], 0)


def by_importance(subsets: list[Subsets]) -> Array:
    """The models, with those that backward elimination keeps longest first, and unused ones last."""
    used = in_use(subsets)
    members, dropped = np.flatnonzero(used), np.flatnonzero(~used).tolist()
    while len(members) > 1:
        losses = np.sum([each.losses_without(members) for each in subsets], 0)
        going = np.argsort(losses, kind="stable")[: max(1, len(members) // 20)]
        dropped += members[going].tolist()
        members = np.delete(members, going)
    return np.array([*members, *dropped[::-1]])
