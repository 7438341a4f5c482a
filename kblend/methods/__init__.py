"""The table of methods. A fitted method is a function from a `Problem` and keyword options to a `Plan`."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kblend.methods.base import Plan

FUSERS = {
    "mean": (),
    "geometric": (),
    "harmonic": (),
    "power": ("power",),
    "median": (),
    "rank": (),
    "log": (),
    "vote": ("ties",),
    "majority": ("reject", "fallback"),
}
# Named and not imported, so that listing the methods loads nothing heavy.
FITTED = {
    "auto": "stacking:auto_plan",
    "best": "selection:best_plan",
    "weights": "linear:weights_plan",
    "greedy": "selection:greedy_plan",
    "hill": "selection:hill_plan",
    "optuna": "search:search_plan",
    "stack": "stacking:stack_plan",
}
METHODS = (*FITTED, *FUSERS)


def planner(method: str) -> Callable[..., "Plan"]:
    module, function = FITTED[method].split(":")
    return getattr(import_module(f"kblend.methods.{module}"), function)


def options_of(method: str) -> tuple[str, ...]:
    """The names of a method's own options."""
    if method in FUSERS:
        return FUSERS[method]
    return tuple(inspect.signature(planner(method)).parameters)[1:]
