"""scikit-learn estimators that make OOF predictions with their base models, and blend them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kblend import parallel
from kblend.errors import KblendError
from kblend.inputs.layout import Layout
from kblend.pipeline import combine
from kblend.pool import Model, Pool
from kblend.task import Array
from kblend.training.fitting import Data, Scheme, cross_fit
from kblend.training.kinds import DEFAULT_MODELS
from kblend.training.models import Models, base_models, named
from kblend.training.saving import NO_FOLD
from kblend.training.splits import Split, blend_folds, make_split, split_from
from kblend.training.tables import to_pandas


class _KnownPool(Pool):
    """Predictions that were made here, so nothing about them is guessed or repaired."""

    def __init__(self, oof: dict[str, Array], data: Data, split: Split, groups: Array | None) -> None:
        held = split.folds != NO_FOLD
        self.task, self.layout = data.task(), Layout()
        self.models, self.names = tuple(map(Model, oof)), tuple(sorted(oof))
        self.oof, self.test = np.stack([oof[name][held] for name in self.names]), None
        self.y, self.folds = data.y[held].astype(float), blend_folds(split.folds)
        if split.forward:
            self.time = split.folds[held]
        elif groups is not None:
            self.groups = groups[held]


class _Blender(BaseEstimator):
    def __init__(
        self,
        estimators: Models = DEFAULT_MODELS,
        *,
        method: str = "auto",
        metric: Any = None,
        method_options: dict[str, Any] | None = None,
        cv: Any = None,
        holdout: float | None = None,
        refit: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.metric = metric
        self.method_options = method_options
        self.cv = cv
        self.holdout = holdout
        self.refit = refit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Cross-fit the base models, then the blend. Rows of one group stay in one fold."""
        y = validate_data(self, y=y, y_numeric=not is_classifier(self))
        X = self._features(X, reset=True)
        check_consistent_length(X, y, groups)
        if len(y) < 2:
            raise KblendError(f"There is {len(y)} sample, so nothing can be held out. Give more rows.")
        data, seed = self._data(X, y), self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**30))
        groups = None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]
        split = self._split(data, groups, seed)
        scheme = Scheme(split.forward if self.refit is None else self.refit, keep_fits=True)
        with parallel.workers(1 if self.n_jobs is None else self.n_jobs):
            models = base_models(self.estimators, data.classes is not None, seed)
            results = {model.name: cross_fit(model, data, split, scheme) for model in models}
            self.oof_ = {name: result.oof for name, result in results.items()}
            pool = _KnownPool(self.oof_, data, split, groups)
            metric = self.metric or ("logloss" if is_classifier(self) else "rmse")
            self.blend_ = combine(
                pool, metric, self.method, seed=seed, batch=False, **self.method_options or {}
            )
        self.fits_ = {name: result.fits for name, result in results.items()}
        self.folds_, self.weights_, self.cv_score_ = split.folds, self.blend_.weights, self.blend_.cv_score
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Base estimators are reached by name, as in `forest__max_depth`."""
        params = super().get_params(deep)
        for name, model in self._members().items() if deep else ():
            params[name] = model
            if hasattr(model, "get_params") and not isinstance(model, type):
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        members = self._members()
        if replaced := {name: params.pop(name) for name in members if name in params}:
            self.estimators = [(name, replaced.get(name, model)) for name, model in named(self.estimators)]
        for key in params:
            if isinstance(model := self._members().get(key.partition("__")[0]), str):
                raise KblendError(
                    f"{key} needs an estimator, not the text {model!r}. Pass one, or set the text."
                )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = all(
            hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.sparse
            for model in self._members().values()
        )
        return tags

    def _members(self) -> dict[str, Any]:
        # Parameters are checked in fit, so anything may be here.
        if not isinstance(self.estimators, str | list | tuple | Mapping):
            return {}
        own = super().get_params(deep=False)
        return {name: model for name, model in named(self.estimators) if name not in own}

    def _data(self, X: Any, y: Array) -> Data:
        return Data(X, y.astype(float)[:, None], None)

    def _features(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns"):  # a frame keeps its columns' types
            validate_data(self, X, reset=reset, skip_check_array=True)
            return to_pandas(X) if isinstance(X, pl.DataFrame) else X
        sparse = "csr" if self.__sklearn_tags__().input_tags.sparse else False
        return validate_data(
            self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan", accept_sparse=sparse
        )

    def _split(self, data: Data, groups: Array | None, seed: int) -> Split:
        y = data.y[:, 0]
        if self.cv is None or isinstance(self.cv, Integral):
            count, strata = None if self.cv is None else int(self.cv), None if data.classes is None else y
            return make_split(len(y), count, self.holdout, seed=seed, strata=strata, groups=groups)
        if self.holdout is not None:
            raise KblendError("holdout makes one split and cv makes several. Drop one of them.")
        return split_from(
            self.cv.split(data.features, y, groups) if hasattr(self.cv, "split") else self.cv, len(y)
        )

    def _blended(self, X: Any) -> Array:
        """(rows, columns) scores, before the decision rule."""
        check_is_fitted(self)
        X, recipe = self._features(X, reset=False), self.blend_.recipe
        needed = [np.mean([fit.predict(X) for fit in self.fits_[name]], 0) for name in recipe.needed]
        return recipe.scores(*recipe.spread(np.stack(needed)), None, None)


class BlendRegressor(RegressorMixin, _Blender):
    """A blend of base regressors, fitted to their out-of-fold predictions. See `BlendClassifier`."""

    def predict(self, X: Any) -> Array:
        scores = self._blended(X)
        return self.blend_.recipe.as_submitted(scores)


class BlendClassifier(ClassifierMixin, _Blender):
    """A blend of base classifiers, fitted to their out-of-fold predictions.

    `estimators` holds names such as "rf", estimators, or (name, estimator) pairs. `method`, `metric` and
    `method_options` go to `kblend.combine`. `cv` is a count (5 by default) or a splitter; `holdout` is a
    share of the rows instead. New rows get the mean of the fold models, or with `refit` one fit to all rows.

    After `fit`: `blend_`, `weights_`, `cv_score_`, `oof_` and `folds_`.
    """

    def predict(self, X: Any) -> Array:
        """Labels, by the metric's own decision rule if it has one."""
        check_is_fitted(self)
        if self.blend_.recipe.form == "labels":
            return self.blend_.recipe.as_submitted(self._blended(X)).astype(self.classes_.dtype)
        return self.classes_[self.predict_proba(X).argmax(1)]

    def predict_proba(self, X: Any) -> Array:
        scores, recipe = self._blended(X), self.blend_.recipe
        # Under log loss the decision rule is a calibration, which the probabilities should have.
        scores = (recipe.rule.apply(scores) if recipe.form == "scores" else scores).clip(0, 1)
        return np.c_[1 - scores, scores] if scores.shape[1] == 1 else scores / scores.sum(1, keepdims=True)

    def _data(self, X: Any, y: Array) -> Data:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise KblendError("y holds only one class, so there is nothing to learn. Give two or more.")
        return Data(X, codes[:, None], self.classes_)
