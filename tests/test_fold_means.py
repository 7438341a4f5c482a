"""auto adjusts its weights where test predictions are means of fold models, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import kblend

ROWS = 6000


def arrays(kind, folds_averaged=5):
    """Three steady models with a flaw in common, and three noisy ones without it."""
    random = np.random.default_rng(0)
    shape = (2 * ROWS, {"multiclass": 3, "targets": 2}.get(kind, 1))
    signal, flaw = 2 * random.normal(size=shape), random.normal(size=shape)
    noise = random.normal(size=(6, *shape)) * np.array([0.2, 0.2, 0.2, 2, 2, 2])[:, None, None]
    noise[:, ROWS:] /= folds_averaged**0.5
    guesses = signal + noise + np.array([1, 1, 1, 0, 0, 0])[:, None, None] * flaw
    if kind == "multiclass":
        y, guesses = (signal + random.gumbel(size=shape)).argmax(1), softmax(0.7 * guesses, 2)
    elif kind == "binary":
        y, guesses = (signal + random.logistic(size=shape) > 0).astype(int).squeeze(), expit(0.7 * guesses)
    else:
        y = (signal + 0.5 * random.normal(size=shape)).squeeze()
    oof = {f"m{at}": guess[:ROWS].squeeze() for at, guess in enumerate(guesses)}
    test = {f"m{at}": guess[ROWS:].squeeze() for at, guess in enumerate(guesses)}
    return oof, test, y[:ROWS], y[ROWS:]


@pytest.mark.parametrize("kind", ["regression", "targets", "binary", "multiclass"])
def test_fold_means_move_weight_to_the_noisy_models_and_score_better(kind, tmp_path):
    oof, test, y, y_test = arrays(kind)
    metric, error = ("logloss", sk.log_loss) if y.dtype.kind == "i" else ("mse", sk.mean_squared_error)
    adjusted = kblend.combine(kblend.Pool(oof=oof, test=test, y=y), metric)
    plain = kblend.combine(kblend.Pool(oof=oof, y=y), metric)
    assert error(y_test, adjusted.predict()) < 0.995 * error(y_test, plain.predict(test))
    assert adjusted.weights["m5"] > plain.weights["m5"] + 0.03
    assert (adjusted.cv_score, adjusted.fit_score) == (plain.cv_score, plain.fit_score)
    assert any("less noisy" in note for note in adjusted.summary.notes)
    loaded = kblend.Blend.load(adjusted.save(tmp_path / "b.blend.json"))
    np.testing.assert_array_equal(loaded.predict(test), adjusted.predict())


CHANGES = {
    "all drift": lambda test: {name: values + 1 for name, values in test.items()},
    "one shifts": lambda test: test | {"m0": test["m0"] + 0.6},
    "one shrinks": lambda test: test | {"m5": 0.6 * test["m5"]},
    "few test rows": lambda test: {name: values[:20] for name, values in test.items()},
}


@pytest.mark.parametrize("case", [*CHANGES, "no means", "sample weights", "batch=False"])
def test_otherwise_the_test_rows_do_not_change_the_blend(case):
    oof, test, y, _ = arrays("regression", 1 if case == "no means" else 5)
    test = CHANGES.get(case, dict)(test)
    known = {"y": y, "sample_weight": 1 + np.arange(ROWS) % 2 if case == "sample weights" else None}
    blend = kblend.combine(kblend.Pool(oof=oof, test=test, **known), batch=case != "batch=False")
    np.testing.assert_array_equal(
        blend.predict(), kblend.combine(kblend.Pool(oof=oof, **known)).predict(test)
    )


def test_a_wild_test_prediction_is_not_amplified():
    oof, test, y, _ = arrays("regression")
    adjusted, plain = (kblend.combine(kblend.Pool(oof=oof, test=test, y=y), batch=on) for on in (True, False))
    test["m5"][0] = 1e4
    assert 0 < abs(adjusted.predict(test)[0] - plain.predict(test)[0]) < 5


def test_the_order_of_the_test_rows_changes_nothing():
    oof, test, y, _ = arrays("binary")
    frame = pd.DataFrame(test).rename_axis("id").reset_index()
    ordered, shuffled = (
        kblend.combine(kblend.Pool(oof=oof, test=rows, y=y))
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    assert ordered.weights == shuffled.weights
