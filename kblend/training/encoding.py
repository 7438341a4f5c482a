"""Turn a table with text, categories, dates and gaps into numbers, learning only from the fitted rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from kblend.task import Array

Style = Literal["trees", "plain", "scaled"]
_MOST_CATEGORIES = 64
_MOST_WORDS = 256
_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")


def encoder(style: Style, takes_nan: bool) -> Pipeline:
    """The preprocessing for a model. Unless `scaled`, a table of numbers without gaps passes unchanged."""
    steps: list[Any] = [Numbers(one_hot=style != "trees")]
    if not takes_nan:
        steps.append(SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True))
    if style == "scaled":
        steps.append(StandardScaler())
    return make_pipeline(*steps)


class Numbers(TransformerMixin, BaseEstimator):
    """Numbers and dates as floats, categories as codes or indicators, sentences as their words."""

    def __init__(self, one_hot: bool = True) -> None:
        self.one_hot = one_hot

    def fit(self, X: Any, y: Any = None) -> Self:
        self.coders_ = [self._coder(column) for _, column in pd.DataFrame(X).items()]
        return self

    def transform(self, X: Any) -> Array:
        columns = (column for _, column in pd.DataFrame(X).items())
        return np.column_stack([coder(column) for coder, column in zip(self.coders_, columns, strict=True)])

    def _coder(self, column: pd.Series) -> Callable[[pd.Series], Array]:
        if column.isna().all():  # it teaches nothing, and some models fail on it
            return _zeros
        if column.dtype.kind in "biufMm" or pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS:
            return _floats
        codes, texts = _factorized(column)
        if len(texts) > _MOST_CATEGORIES and np.mean([len(text.split()) for text in texts]) >= 3:
            # No TF-IDF: its norm counts only known words, which shifts every value of an unseen row.
            vectorizer = CountVectorizer(max_features=_MOST_WORDS, min_df=2, binary=True)
            with suppress(ValueError):  # no word occurs twice
                return partial(_words, vectorizer.fit(texts[codes]))
        counts = pd.Series(np.bincount(codes)).groupby(texts).sum()
        if self.one_hot:
            return partial(_indicators, counts.nlargest(_MOST_CATEGORIES).index)
        return partial(_positions, counts.index)


def _zeros(column: pd.Series) -> Array:
    return np.zeros(len(column))


def _floats(column: pd.Series) -> Array:
    if column.dtype.kind in "Mm":
        start = pd.Timedelta(0) if column.dtype.kind == "m" else pd.Timestamp(0, tz=column.dt.tz)
        column = (column - start).dt.total_seconds() / 86_400
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def _words(vectorizer: CountVectorizer, column: pd.Series) -> Array:
    codes, texts = _factorized(column)
    return vectorizer.transform(texts)[codes].toarray().astype(float)


def _positions(categories: pd.Index, column: pd.Series) -> Array:
    """-1 for a value that is not among the categories."""
    codes, texts = _factorized(column)
    return categories.get_indexer(pd.Index(texts)).astype(float)[codes]


def _indicators(categories: pd.Index, column: pd.Series) -> Array:
    return (_positions(categories, column)[:, None] == np.arange(len(categories))).astype(float)


def _factorized(column: pd.Series) -> tuple[Array, Array]:
    """Each row's place among the distinct texts. A missing value is a category of its own."""
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # cells such as lists
        codes, distinct = pd.factorize(column.astype(str), use_na_sentinel=False)
    return codes, np.where(distinct.isna(), "", np.array([str(value) for value in distinct], object))
