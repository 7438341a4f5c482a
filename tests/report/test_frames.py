import numpy as np
import pandas as pd
import polars as pl
import pytest

import kblend
from kblend.report.frames import tables


def test_pandas_and_polars_hold_the_same_tables(case, result):
    for kind in tables(result(case)):
        pandas, polars = result(case).table(kind), result(case).table(kind, "polars")
        assert isinstance(pandas, pd.DataFrame) and isinstance(polars, pl.DataFrame)
        assert len(polars) > 0
        plain = {
            name: [None if pd.isna(v) else v for v in own] for name, own in pandas.to_dict("list").items()
        }
        assert plain == polars.to_dict(as_series=False)


def test_the_models_come_best_first_with_their_weights(result):
    blend = result("regression")
    table = blend.table()
    assert table["score"].is_monotonic_increasing
    assert dict(zip(table["model"], table["weight"], strict=True)) == blend.weights


def test_each_target_has_a_column_of_weights(result):
    table = result("targets").table()
    np.testing.assert_allclose(table[["weight_target_0", "weight_target_1"]].mean(axis=1), table["weight"])


def test_an_undefined_score_is_missing_and_its_column_stays_numeric(result):
    unscored = result("scores").table(library="polars")
    assert (unscored["score"].dtype, unscored["score"].null_count()) == (pl.Float64, 3)
    assert unscored["note"].dtype == pl.String
    assert result("undefined").table("folds")["gain"].isna().tolist() == [True, False, False]


def test_correlations_match_numpy_even_for_a_model_named_model(result):
    pool, table = result("awkward").pool, result("awkward").table("correlation").set_index("model_")
    assert tuple(table.index) == tuple(table.columns) == pool.names
    np.testing.assert_allclose(table, np.corrcoef(pool.oof[..., 0]), atol=1e-6)


def test_the_ablation_puts_the_most_missed_model_first(result):
    inspection = result("inspect")
    table = inspection.table("ablation")
    assert table["loss"].is_monotonic_decreasing
    assert table["loss"].tolist() == [inspection.ablation.without[name].loss for name in table["without"]]


def test_a_missing_table_or_library_lists_the_others(loaded):
    with pytest.raises(kblend.KblendError, match=r"Choose from: models, candidates, folds\.$"):
        loaded.table("correlation")
    with pytest.raises(kblend.KblendError, match="Did you mean polars"):
        loaded.table(library="polar")
