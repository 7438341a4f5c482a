"""Single models, voting, K-fold stacking and holdout blending, compared on generated data."""

import argparse

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score

import kblend

MODELS = ["rf", "adaboost", "gbdt", "linear"]


def scores(rows: int, seed: int) -> pd.DataFrame:
    """Test accuracy and AUC with `rows` training rows, and as many test rows."""
    X, y = make_classification(2 * rows, n_features=20, n_informative=8, flip_y=0.05, random_state=seed)
    train, test = pd.DataFrame(X[:rows]).assign(y=y[:rows]), pd.DataFrame(X[rows:])
    k_fold = kblend.train(train, test, models=MODELS, directory=None, seed=seed)
    holdout = kblend.train(train, test, models=MODELS, holdout=0.3, directory=None, seed=seed)

    probabilities = {name: values[:, 0] for name, values in k_fold.test.items()}
    singles = list(probabilities.values())
    probabilities["hard voting"] = kblend.fuse([(p > 0.5) * 1 for p in singles], method="vote", seed=seed)
    probabilities["soft voting"] = kblend.fuse(singles, method="mean")
    for name, trained in {"K-fold stacking": k_fold, "holdout blending": holdout}.items():
        blend = kblend.stack(trained.pool(), metric="logloss", meta=LogisticRegression(), seed=seed)
        probabilities[name] = blend.scores()
    probabilities["kblend auto"] = kblend.combine(k_fold.pool(), metric="logloss", seed=seed).scores()

    def both(p: np.ndarray) -> dict[str, float]:
        return {"accuracy": accuracy_score(y[rows:], p > 0.5), "auc": roc_auc_score(y[rows:], p)}

    return pd.DataFrame({name: both(p) for name, p in probabilities.items()}).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="training rows in each table")
    parser.add_argument("--repeats", type=int, default=10, help="how many tables to generate")
    options = parser.parse_args()
    runs = pd.concat([scores(options.rows, seed) for seed in range(options.repeats)])
    print(runs.groupby(level=0, sort=False).agg(["mean", "std"]).to_string(float_format="%.4f"))


if __name__ == "__main__":
    main()
