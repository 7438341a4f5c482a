"""Generated pools of correlated models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import kblend
from kblend.task import Array

FAMILIES = 8  # models of one family share most of their error, as runs of one library do


@dataclass
class Data:
    oof: dict[str, Array]
    test: dict[str, Array]
    y: Array
    y_test: Array

    def pool(self) -> kblend.Pool:
        return kblend.Pool(oof=self.oof, test=self.test, y=self.y, folds=np.arange(len(self.y)) % 5)

    def write(self, folder: Path, text_ids: bool = False, shuffled: bool = False) -> None:
        rows, random = len(self.y), np.random.default_rng(0)
        ids = pl.Series("id", np.arange(rows + len(self.y_test)))
        ids = ("row_" + ids.cast(str)).alias("id") if text_ids else ids
        known = pl.DataFrame([ids[:rows]]).with_columns(
            fold=np.arange(rows) % 5, **_columns("target", self.y)
        )
        for name in self.oof:
            pairs = (
                (f"oof/oof_{name}", known, self.oof),
                (f"submissions/test_{name}", ids[rows:].to_frame(), self.test),
            )
            for path, table, values in pairs:
                table = table.with_columns(
                    **_columns("pred" if self.y.ndim == 1 else "pred_target", values[name])
                )
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (table[random.permutation(len(table))] if shuffled else table).write_csv(
                    folder / f"{path}.csv"
                )


def generate(kind: str, rows: int, models: int, columns: int = 1, seed: int = 0, dtype: type = float) -> Data:
    """`kind` is binary, multiclass, regression or graded. A third as many test rows follow the OOF rows."""
    random = np.random.default_rng(seed)
    shape = (rows + rows // 3, columns)

    def noise() -> Array:
        return random.standard_normal(shape, np.float32)

    signal, shared = 1.5 * noise(), 0.4 * noise()
    families = [signal + shared + 0.35 * noise() for _ in range(FAMILIES)]
    if kind == "multiclass":
        y = (signal + random.gumbel(size=shape)).argmax(1)
    elif kind == "binary":
        y = (signal - 1 + random.logistic(size=shape) > 0).astype(int).squeeze()
    else:
        y = (20 + signal + noise()).astype(float).squeeze()
        y = y.round().clip(17, 23) if kind == "graded" else y
    data = Data({}, {}, y[:rows], y[rows:])
    for at in range(models):
        z = (
            random.uniform(0.8, 0.95) * (families[at % FAMILIES] + random.uniform(0.1, 0.5) * noise())
        ).astype(dtype)
        values = (
            softmax(z, 1) if kind == "multiclass" else expit(z - 1) if kind == "binary" else 20 + z
        ).squeeze()
        data.oof[f"m{at:03}"], data.test[f"m{at:03}"] = values[:rows], values[rows:]
    return data


def _columns(name: str, values: Array) -> dict[str, Array]:
    return {name: values} if values.ndim == 1 else {f"{name}_{at}": own for at, own in enumerate(values.T)}
