"""Turn a table with text, categories, dates and gaps into numbers, learning only from the fitted rows."""

from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from kblend.task import Array

Style = Literal["trees", "plain", "scaled"]
_MOST_CATEGORIES = 64
_MOST_WORDS = 256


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
        self.blank_ = [bool(column.isna().all()) for _, column in pd.DataFrame(X).items()]
        return self

    def transform(self, X: Any) -> Array:
        blocks = []
        for coder, blank, (_, column) in zip(self.coders_, self.blank_, pd.DataFrame(X).items(), strict=True):
            if blank:  # it teaches nothing, and some models fail on it
                blocks.append(np.zeros(len(column)))
            elif coder is None:
                blocks.append(_floats(column))
            elif isinstance(coder, CountVectorizer):
                blocks.append(coder.transform(_texts(column)).toarray())
            else:
                blocks.append(coder.transform(_texts(column)[:, None]))
        return np.column_stack(blocks)

    def _coder(self, column: pd.Series) -> Any:
        if column.dtype.kind in "biufMm" or pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS:
            return None
        texts = _texts(column)
        if _are_sentences(texts):
            # No TF-IDF: its norm counts only known words, which shifts every value of an unseen row.
            with suppress(ValueError):  # no word occurs twice
                return CountVectorizer(max_features=_MOST_WORDS, min_df=2, binary=True).fit(texts)
        if self.one_hot:
            coder = OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
            )
        else:
            coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        return coder.fit(texts[:, None])


_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")


def _floats(column: pd.Series) -> Array:
    if column.dtype.kind in "Mm":
        start = pd.Timedelta(0) if column.dtype.kind == "m" else pd.Timestamp(0, tz=column.dt.tz)
        column = (column - start).dt.total_seconds() / 86_400
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def _texts(column: pd.Series) -> Array:
    """A missing value is a category of its own."""
    return np.where(column.isna(), "", column.astype(str).to_numpy(object))


def _are_sentences(texts: Array) -> bool:
    distinct = set(texts)
    return len(distinct) > _MOST_CATEGORIES and sum(len(text.split()) for text in distinct) >= 3 * len(
        distinct
    )
