import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def numbers():
    """150 rows of three numbers, and a target of each kind."""
    random = np.random.default_rng(0)
    features = pd.DataFrame(random.normal(size=(150, 3)), columns=["a", "b", "c"])
    signal = features.a + features.b + random.normal(size=150) / 2
    targets = {
        "regression": signal * 1000,
        "binary": np.where(signal > 0, "yes", "no"),
        "multiclass": np.array([2, 10, 11])[np.digitize(signal, [-0.6, 0.6])],
    }
    return {kind: features.assign(y=y) for kind, y in targets.items()}


@pytest.fixture
def messy(tmp_path):
    """train.csv and test.csv with text ids, categories, sentences, dates and gaps. Returns all the rows."""
    random, rows = np.random.default_rng(1), 160
    colour = random.choice(["red", "green", ""], rows)
    mood = random.choice(["good", "bad"], rows)
    table = pd.DataFrame(
        {
            "id": [f"{row:04}" for row in range(rows)],
            "colour": colour,
            "size": np.where(random.random(rows) < 0.2, "NA", random.normal(size=rows).round(3).astype(str)),
            "review": [f"a {word} film number {row}" for row, word in enumerate(mood)],
            "day": pd.date_range("2024-01-01", periods=rows).astype(str),
            "shop": random.choice(["01", "1", "02", "2", "3", "4", "5", "6", "7", "8"], rows),
            "blank": "",
            "bought": np.where((colour == "red") | (mood == "good"), "yes", "None"),
        }
    )
    table.loc[159, "colour"] = "never seen"
    table[:120].to_csv(tmp_path / "train.csv", index=False)
    table[120:].drop(columns="bought").to_csv(tmp_path / "test.csv", index=False)
    return table
