"""Make the example in oof/ and submissions/: six models on scikit-learn's handwritten digits.

The data is the test set of UCI's Optical Recognition of Handwritten Digits (E. Alpaydin and C. Kaynak).
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kblend

MODELS = ["linear", "knn", "mlp", "rf", "et", "gbdt"]


def shortened(values: np.ndarray) -> np.ndarray:
    """Four significant digits, for small files. Fixed decimals would make zeros, which ruin log loss."""
    return np.char.mod("%.4g", values).astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dir", type=Path, default=Path(__file__).parents[1], help="where the two folders go"
    )
    directory = parser.parse_args().dir

    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"}).rename_axis("id")
    train, test = (
        part.sort_index()
        for part in train_test_split(table, test_size=0.25, stratify=table.digit, random_state=0)
    )
    trained = kblend.train(train, test.drop(columns="digit"), models=MODELS, directory=None)
    for name in MODELS:
        kblend.save_predictions(
            name,
            shortened(trained.oof[name]),
            shortened(trained.test[name]),
            y=train.digit,
            folds=trained.folds,
            ids=train.index,
            test_ids=test.index,
            directory=directory,
            overwrite=True,
        )
    print(trained)


if __name__ == "__main__":
    main()
