"""How time grows with the pool, and whether sampling rows costs a large pool its non-linear gain."""

from unittest.mock import patch

import numpy as np

import kblend
from benchmarks.data import Data, generate
from benchmarks.timing import header, row, timed

SHAPES = (75_000, 20), (750_000, 20), (7_500_000, 20), (75_000, 10), (75_000, 100), (75_000, 1000)


def curves(scale: float) -> None:
    header("rows", "models", "AUC `weights`, s", "AUC `auto`, s", "RMSE `weights`, s", "RMSE `auto`, s")
    kblend.combine(generate("binary", 300, 3).pool())  # imports
    for rows, models in SHAPES:
        seconds = []
        for kind in "binary", "regression":
            pool = generate(kind, round(rows * scale), models).pool()
            seconds += [timed(kblend.combine, pool, method=method)[0] for method in ("weights", "auto")]
            del pool
        row([f"{round(rows * scale):,}", models, *seconds])


def nonlinear_gain(scale: float) -> None:
    """Half of the models are better on high values and half on low ones, which no fixed weights can use."""
    rows, random = round(750_000 * scale), np.random.default_rng(0)
    signal = random.normal(size=rows + rows // 3)
    y = signal + 0.3 * random.normal(size=len(signal))
    data = Data({}, {}, y[:rows], y[rows:])
    for at in range(10):
        values = signal + random.normal(size=len(y)) * np.where((signal > 0) == (at % 2 == 0), 0.3, 1.2)
        data.oof[f"m{at}"], data.test[f"m{at}"] = values[:rows], values[rows:]
    pool = data.pool()

    def show(title: str, method: str) -> None:
        seconds, blend = timed(kblend.combine, pool, "rmse", method)
        row([title, f"{np.sqrt(np.mean((blend.predict() - data.y_test) ** 2)):.5f}", seconds])

    header("blend", "test RMSE", "seconds")
    show("linear stack", "stack")
    show("`auto`", "auto")
    with patch("kblend.methods.corrections.MOST_ROWS", rows):
        show("`auto` with no sampling", "auto")
