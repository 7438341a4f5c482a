"""Any small pool, under any metric and method, gives a finite result or a kblend error."""

import json

import numpy as np
import pools
from hypothesis import given, settings
from hypothesis import strategies as st

import kblend
from kblend.methods import METHODS
from kblend.methods.stacking import METAS
from kblend.metrics import METRICS
from kblend.report.as_json import json_text

CHANGES = {
    "none": lambda values: values,
    "rounded": np.round,
    "constant": lambda values: np.full_like(values, values.mean()),
    "float32": lambda values: values.astype(np.float32),
}
SEARCHES = {}, {"subset": True}, {"fuser": "any"}, {"negative": True, "max_models": 2}, {"objective": "folds"}
METHOD_OPTIONS = [
    *({"method": method} for method in METHODS if method != "optuna"),
    *({"method": "stack", "meta": meta} for meta in METAS),
    *({"method": "optuna", "trials": 4, **options} for options in SEARCHES),
]
NUMBER_METRICS = [name for name, metric in METRICS.items() if metric.takes in ("numbers", "grades")]


@st.composite
def cases(draw):
    kind, rows = draw(st.sampled_from(pools.KINDS)), draw(st.sampled_from([4, 7, 30, 220]))
    oof, test, y, _ = pools.arrays(kind, rows, draw(st.integers(1, 4)), draw(st.integers(0, 9)), test_rows=6)
    numeric = kind in ("regression", "targets")
    unit = draw(st.sampled_from([1, 1e-9, 1e12])) if numeric else 1
    for name in oof:
        change = CHANGES[draw(st.sampled_from(list(CHANGES)))]
        oof[name], test[name] = change(oof[name]) * unit, change(test[name]) * unit
    extras = [
        {},
        {"time": np.arange(rows)},
        {"groups": np.arange(rows) // 3},
        {"sample_weight": np.arange(rows) % 3},
    ]
    metric = draw(st.sampled_from([*NUMBER_METRICS, "pinball@0.2"] if numeric else [*METRICS, "map@5"]))
    return {"oof": oof, "test": test, "y": y * unit, **draw(st.sampled_from(extras))}, metric


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(cases(), st.sampled_from(METHOD_OPTIONS))
def test_a_finite_result_or_a_kblend_error(case, options):
    arrays, metric = case
    try:
        blend = kblend.combine(kblend.Pool(**arrays), metric, **options)
        predicted = blend.predict()
    except kblend.KblendError:
        return
    assert len(predicted) == 6
    assert np.isfinite(predicted).all()
    assert json.loads(json_text(blend.summary))["metric"] == metric
    assert "cv_score" in repr(blend)
