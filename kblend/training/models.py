"""Base models from what users type: `[NAME=]KIND[:parameter=value,...]`, or a scikit-learn estimator."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, BaggingRegressor, VotingClassifier, VotingRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from kblend.errors import KblendError, unknown
from kblend.methods.estimator import seeded
from kblend.training.encoding import Style
from kblend.training.kinds import KINDS
from kblend.training.probabilities import Probabilities

Models = str | Iterable[Any] | Mapping[str, Any]
_WORDS = {"true": True, "false": False, "none": None}
_BAG = 30
_CATBOOST_SEEDS = ("random_seed", "random_state")


@dataclass(frozen=True)
class BaseModel:
    name: str
    estimator: Any
    style: Style | None  # None: the estimator takes the table as it is
    takes_nan: bool = False


def base_models(models: Models, classify: bool, seed: int) -> list[BaseModel]:
    """Unfitted, seeded models. Every name and parameter name is checked before anything is fitted."""
    found = [_base_model(name, model, classify, seed) for name, model in named(models)]
    if not found:
        raise KblendError("There is no model to train. Name one, such as --model rf.")
    names = [model.name.lower() for model in found]  # some file systems ignore case
    if twice := [model.name for model in found if names.count(model.name.lower()) > 1]:
        raise KblendError(f"Two models are named {twice[0]}. Give one its own name, as in second=rf.")
    return found


def named(models: Models) -> list[tuple[str, Any]]:
    """(name, text or estimator) for each model."""
    if isinstance(models, Mapping):
        return list(models.items())
    if isinstance(models, str) or not isinstance(models, Iterable):
        models = [models]
    return [tuple(model) if isinstance(model, tuple | list) else _with_name(model) for model in models]


def _with_name(model: Any) -> tuple[str, Any]:
    if not isinstance(model, str):
        return type(model[-1] if hasattr(model, "steps") else model).__name__, model
    if "=" in model.partition(":")[0]:
        name, _, text = model.partition("=")
        return name.strip(), text
    # Parameters are part of the name, so that a changed model never passes for a finished one.
    return re.sub(r"[^\w.+-]+", "_", model).strip("_"), model


def _base_model(name: str, model: Any, classify: bool, seed: int) -> BaseModel:
    if isinstance(model, str):
        kind, parameters = _parsed(model)
        estimator = _built(kind, parameters, classify, seed)
        style = KINDS[kind].style
        native = style == "trees" and kind != "adaboost"
        return BaseModel(name, seeded(estimator, seed), style, native)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise KblendError(f"{name} is {model!r}. Give a model's name, or an estimator such as Ridge().")
    tagged = hasattr(model, "__sklearn_tags__")
    if tagged and (is_regressor(model) if classify else is_classifier(model)):
        have, need = ("regressor", "classifier") if classify else ("classifier", "regressor")
        raise KblendError(f"{name} is a {have}, but this target needs a {need}. Change it, or the task.")
    takes_nan = tagged and get_tags(model).input_tags.allow_nan
    return BaseModel(
        name, seeded(clone(model), seed), None if hasattr(model, "steps") else "plain", takes_nan
    )


def _parsed(text: str) -> tuple[str, dict[str, Any]]:
    kind, _, rest = text.partition(":")
    parameters = {}
    for setting in filter(str.strip, re.split(r",(?=\s*[A-Za-z_]\w*\s*=)", rest)):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or not value:
            raise KblendError(
                f"Cannot read {setting!r} in {text}. Write it as rf:n_estimators=50,max_depth=8."
            )
        try:
            parameters[key] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            parameters[key] = _WORDS.get(value.lower(), value)
    return kind.strip(), parameters


def _built(name: str, parameters: dict[str, Any], classify: bool, seed: int) -> Any:
    if name not in KINDS:
        raise unknown("model", name, KINDS)
    if name == "bagging":
        return _bagging(dict(parameters), classify, seed)
    kind = KINDS[name]
    try:
        module = import_module(kind.module)
    except ImportError as error:
        raise KblendError(f"{name} is not installed. Install it with: pip install {kind.module}") from error
    make = getattr(module, kind.classifier if classify else kind.regressor)
    signature = inspect.signature(make).parameters
    # XGBoost and LightGBM take further keywords, which only they can check.
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values()):
        _check_parameters(name, parameters, signature)
    if name == "catboost" and not parameters.keys() & _CATBOOST_SEEDS:
        parameters = parameters | {"random_seed": seed}  # it lists no parameter that was left unset
    estimator = make(**kind.defaults | parameters)
    if name in ("svm", "mlp") and not classify:
        return TransformedTargetRegressor(estimator, transformer=StandardScaler())  # they assume unit scale
    return estimator


def _check_parameters(name: str, parameters: Iterable[str], known: Iterable[str]) -> None:
    for key in parameters:
        if key not in known:
            raise unknown(f"{name} parameter", key, known)


def _bagging(parameters: dict[str, Any], classify: bool, seed: int) -> Any:
    """Bootstrap fits of `base=tree+knn`, shared out evenly. `knn__n_neighbors=3` reaches a base model."""
    bases = str(parameters.pop("base", "tree")).split("+")
    vote, count = parameters.pop("vote", False), parameters.pop("n_estimators", _BAG)
    if vote and not classify:
        raise KblendError("bagging cannot vote on a numeric target. Drop vote=true.")
    if not isinstance(count, int) or count < len(bases):
        raise KblendError(f"bagging has n_estimators={count}. Give a whole number from {len(bases)} up.")
    prefixes = tuple(f"{base}__" for base in bases)
    own = {key: value for key, value in parameters.items() if not key.startswith(prefixes)}
    bag = BaggingClassifier if classify else BaggingRegressor
    _check_parameters("bagging", own, ["base", "vote", *sorted(bag().get_params().keys() - {"estimator"})])
    counts = [len(range(at, count, len(bases))) for at in range(len(bases))]
    bags = []
    for at, (base, prefix) in enumerate(zip(bases, prefixes, strict=True)):
        settings = {
            key.removeprefix(prefix): value for key, value in parameters.items() if key.startswith(prefix)
        }
        estimator = _built(base, settings, classify, seed)
        member = Probabilities(estimator, hard=vote) if classify else estimator
        bags.append((f"{base}{at}", bag(member, counts[at], **{"random_state": seed + at} | own)))
    if classify:
        return VotingClassifier(bags, voting="soft", weights=counts)
    return VotingRegressor(bags, weights=counts)
