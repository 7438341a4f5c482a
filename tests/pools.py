"""Small generated pools."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import kblend

KINDS = ("binary", "multiclass", "regression", "multilabel", "targets", "graded")


def arrays(kind="binary", rows=400, models=4, seed=0, test_rows=150):
    """OOF and test predictions of models with errors of their own, and both sets of labels."""
    random = np.random.default_rng(seed)
    columns = {"multiclass": 3, "multilabel": 2, "targets": 2}.get(kind, 1)
    signal = 1.5 * random.normal(size=(rows + test_rows, columns))
    guesses = [signal + (0.8 + 0.1 * at) * random.normal(size=signal.shape) for at in range(models)]
    if kind == "multiclass":
        y = (signal + random.gumbel(size=signal.shape)).argmax(1)
        guesses = [softmax(0.7 * guess, 1) for guess in guesses]
    elif kind in ("binary", "multilabel"):
        y = (signal + random.logistic(size=signal.shape) > 0).astype(int).squeeze()
        guesses = [expit(0.7 * guess) for guess in guesses]
    else:
        y = (10 + signal + 0.5 * random.normal(size=signal.shape)).squeeze()
        y = y.round().clip(8, 12) if kind == "graded" else y
        guesses = [10 + 0.75 * guess for guess in guesses]
    oof = {f"m{at}": guess[:rows].squeeze() for at, guess in enumerate(guesses)}
    test = {f"m{at}": guess[rows:].squeeze() for at, guess in enumerate(guesses)}
    return oof, test, y[:rows], y[rows:]


def pool(kind="binary", rows=400, models=4, seed=0, **keywords):
    oof, test, y, _ = arrays(kind, rows, models, seed)
    return kblend.Pool(oof=oof, test=test, y=y, **keywords)


def write_folder(folder, kind="binary", rows=300, models=3, seed=0):
    """oof/oof_mN.csv and submissions/test_mN.csv."""
    oof, test, y, _ = arrays(kind, rows, models, seed)
    for name in oof:
        for path, values, first in (
            (f"oof/oof_{name}.csv", oof[name], 0),
            (f"submissions/test_{name}.csv", test[name], rows),
        ):
            table = {"id": np.arange(len(values)) + first} | ({} if first else {"target": y})
            table |= (
                {"pred": values}
                if values.ndim == 1
                else {f"pred_{k}": column for k, column in enumerate(values.T)}
            )
            (folder / path).parent.mkdir(exist_ok=True)
            pl.DataFrame(table).write_csv(folder / path)
