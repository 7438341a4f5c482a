"""The well-known stacking recipe on the Vertebral Column data, and kblend's defaults on the same shuffles."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import kblend

DATA = Path(__file__).parent / "data" / "column_3C.dat"
COLUMNS = ["incidence", "tilt", "lordosis", "slope", "radius", "grade", "diagnosis"]
RECIPE_MODELS = {
    "rf": "rf:n_estimators=10",
    "et": "et:n_estimators=20",
    "gbdt": GradientBoostingClassifier(n_estimators=10),
}
DEFAULT_MODELS = {"rf": "rf", "et": "et", "gbdt": "gbdt", "linear": "linear"}


def recipe(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    """Logistic regression on each model's hard label, taken as the number 0, 1 or 2."""
    trained = kblend.train(
        train, test, target="diagnosis", models=RECIPE_MODELS, hard_labels=True, directory=None, seed=seed
    )
    oof, tests = (
        np.column_stack([votes @ np.arange(3) for votes in side.values()])
        for side in (trained.oof, trained.test)
    )
    return LogisticRegression().fit(oof, train.diagnosis).predict(tests)


def blended(train: pd.DataFrame, test: pd.DataFrame, models: dict[str, object], seed: int) -> np.ndarray:
    trained = kblend.train(train, test, target="diagnosis", models=models, directory=None, seed=seed)
    return kblend.combine(trained.pool(), metric="accuracy", seed=seed).predict()


def accuracies(table: pd.DataFrame, seed: int) -> dict[str, float]:
    """Test accuracy, in percent, on one 80/20 shuffle."""
    shuffled, cut = table.sample(frac=1, random_state=seed), len(table) * 4 // 5
    train, test = shuffled[:cut], shuffled[cut:].drop(columns="diagnosis")
    predictions = {
        "recipe": recipe(train, test, seed),
        "kblend, the recipe's models": blended(train, test, RECIPE_MODELS, seed),
        "kblend, those and linear": blended(train, test, RECIPE_MODELS | {"linear": "linear"}, seed),
        "kblend, rf et gbdt linear": blended(train, test, dict(DEFAULT_MODELS), seed),
    }
    truth = shuffled.diagnosis[cut:].to_numpy()
    return {name: 100 * float(np.mean(labels == truth)) for name, labels in predictions.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=60)
    table = pd.read_csv(DATA, sep=" ", names=COLUMNS)
    runs = pd.DataFrame([accuracies(table, seed) for seed in range(parser.parse_args().shuffles)])
    gains = runs.sub(runs["recipe"], axis=0)
    summary = {
        "mean": runs.mean(),
        "sd": runs.std(),
        "best": runs.max(),
        "gain": gains.mean(),
        "se": gains.sem(),
    }
    print(pd.DataFrame(summary).to_string(float_format="%.1f"))


if __name__ == "__main__":
    main()
