"""A result's tables, as plain columns and as pandas or polars frames."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kblend.ablation import Variant
from kblend.blend import Blend
from kblend.errors import KblendError, unknown
from kblend.inspection import Inspection
from kblend.report.chart_data import Result, by_loss, by_score, correlation, has_sizes, sizes
from kblend.task import Array

Columns = dict[str, Array | list[str | None]]  # numbers, with NaN where undefined, or text


def frame(result: Result, kind: str, library: str) -> Any:
    if library not in ("pandas", "polars"):
        raise unknown("library", library, ("pandas", "polars"))
    offered = tables(result)
    if kind not in offered:
        raise KblendError(f"This result has no table {kind!r}. Choose from: {', '.join(offered)}.")
    columns = offered[kind]()
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(columns)
    import polars as pl

    text = {name: pl.String for name, values in columns.items() if isinstance(values, list)}
    return pl.DataFrame(columns, schema_overrides=text, nan_to_null=True)


def tables(result: Result) -> dict[str, Callable[[], Columns]]:
    """The tables that this result has, each computed when called."""
    offered: dict[str, Callable[[Any], Columns]] = {"models": _models}
    if isinstance(result, Blend):
        if result.summary.candidates:
            offered |= {"candidates": _candidates, "folds": _fold_gains}
    elif result.fold_scores:
        offered["folds"] = _fold_scores
    if result.pool is not None:
        offered["correlation"] = lambda own: _matrix(own.pool.names, correlation(own))
    if isinstance(result, Inspection):
        if result.error_correlation is not None:
            offered["errors"] = lambda own: _matrix(own.names, own.error_correlation)
        if result.ablation is not None and result.ablation.without:
            offered["ablation"] = _ablation
    if has_sizes(result):
        offered["sizes"] = _sizes
    return {kind: partial(build, result) for kind, build in offered.items()}


def numbers(rows: Iterable[object], *fields: str) -> dict[str, Any]:
    """These attributes of the rows as columns, with NaN for None."""
    values = np.array([[getattr(row, field) for field in fields] for row in rows], float)
    return dict(zip(fields, values.reshape(-1, len(fields)).T, strict=True))


def _models(result: Result) -> Columns:
    models = by_score(result)
    columns: Columns = {"model": [model.name for model in models], **numbers(models, "score")}
    if isinstance(result, Blend):
        columns |= numbers(models, "weight")
        if any(model.target_weights for model in models):
            for at, target in enumerate(result.recipe.reads.targets):
                own = [model.target_weights[at] if model.target_weights else model.weight for model in models]
                columns[f"weight_{target}"] = np.array(own)
    return columns | {field: [getattr(model, field) for model in models] for field in ("note", "oof", "test")}


def _candidates(blend: Blend) -> Columns:
    rows = blend.summary.candidates
    return {"candidate": [row.method for row in rows], **numbers(rows, "cv_score", "gain", "error", "share")}


def _fold_gains(blend: Blend) -> Columns:
    gains = np.array(blend.summary.fold_gains, float)
    return {"fold": np.arange(len(gains)), "gain": gains}


def _fold_scores(inspection: Inspection) -> Columns:
    names = [model.name for model in by_score(inspection) if model.name in inspection.fold_scores]
    scores = np.array([inspection.fold_scores[name] for name in names], float)
    return {"model": [*names], **{f"fold {fold}": own for fold, own in enumerate(scores.T)}}


def _matrix(names: Sequence[str], matrix: Array) -> Columns:
    heading = "model"
    while heading in names:
        heading += "_"
    return {heading: [*names], **dict(zip(names, matrix.T, strict=True))}


def _ablation(inspection: Inspection) -> Columns:
    without = by_loss(inspection)
    return {"without": [*without], **_losses(without.values())}


def _sizes(result: Result) -> Columns:
    variants = sizes(result).by_size
    return {
        "size": np.array([len(variant.models) for variant in variants]),
        **_losses(variants),
        "models": [", ".join(variant.models) for variant in variants],
    }


def _losses(variants: Iterable[Variant]) -> Columns:
    return numbers(variants, "cv_score", "loss", "error")
