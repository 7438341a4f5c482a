"""A small made-up contest, and a folder to save its files in."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest


class Contest:
    """Labels, and the OOF and test predictions of models that see them through their own noise."""

    def __init__(self, kind="binary", rows=400, test_rows=150, models="abc", seed=0):
        self.random = np.random.default_rng(seed)
        self.kind, self.rows = kind, rows
        self.ids, self.test_ids = np.arange(rows) + 10, np.arange(test_rows) + 100_000
        self.folds = np.arange(rows) % 5
        self.signal = 1.5 * self.random.normal(size=(rows + test_rows, 3))
        seen = self.signal[:rows]
        if kind == "regression":
            self.y = np.exp(8 + seen[:, 0] / 4 + self.random.normal(size=rows) / 5).round(2)
        elif kind == "binary":
            self.y = (seen[:, 0] + self.random.logistic(size=rows) > 0.5).astype(int)
        else:
            self.y = (seen + self.random.gumbel(size=seen.shape)).argmax(1)
        self.oof, self.test = {}, {}
        for name in models:
            self.add(name)

    def add(self, name, noise=0.5):
        z = self.signal + noise * self.random.normal(size=self.signal.shape)
        if self.kind == "regression":
            values = np.exp(8 + z[:, 0] / 4)
        elif self.kind == "binary":
            values = 1 / (1 + np.exp(0.5 - z[:, 0]))
        else:
            values = np.exp(z) / np.exp(z).sum(1, keepdims=True)
        self.oof[name], self.test[name] = values[: self.rows], values[self.rows :]

    def columns(self, values, name="pred"):
        return {name: values} if values.ndim == 1 else {f"{name}_{at}": v for at, v in enumerate(values.T)}

    def save(self, oof="oof_{}.csv", test="test_{}.csv"):
        for name in self.oof:
            write(oof.format(name), {"id": self.ids, "target": self.y, **self.columns(self.oof[name])})
            if test and name in self.test:
                write(test.format(name), {"id": self.test_ids, **self.columns(self.test[name])})
        return self

    def check(self, pool, tolerance=1e-9):
        """The pool holds exactly this contest."""
        assert pool.names == tuple(sorted(self.oof))
        np.testing.assert_allclose(pool.y[:, 0], self.y, rtol=tolerance)
        for values, wanted in ((pool.oof, self.oof), (pool.test, self.test)):
            stacked = np.stack([wanted[name] for name in pool.names])
            np.testing.assert_allclose(values, stacked.reshape(values.shape), rtol=tolerance, atol=tolerance)


def write(path, columns, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_csv(path, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture(name="Contest", scope="session")
def contest_class():
    return Contest


@pytest.fixture(name="write", scope="session")
def write_function():
    return write


@pytest.fixture
def contest():
    return Contest()
