import numpy as np
import pools
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import kblend


def one_model(scores, y, metric, method="weights"):
    """A blend of one model, fitted on the first half of the rows, and the other half's labels."""
    half = len(y) // 2
    pool = kblend.Pool(oof={"a": scores[:half]}, test={"a": scores[half:]}, y=y[:half])
    return kblend.combine(pool, metric, method), y[half:]


def rare_positives(columns=1):
    random = np.random.default_rng(0)
    p = expit(random.normal(size=(8000, columns)) - 3 + 2.5 * np.arange(columns)).squeeze()
    return p, (random.random(p.shape) < p).astype(int)


@pytest.mark.parametrize(("metric", "reference"), [("f1", sk.f1_score), ("mcc", sk.matthews_corrcoef)])
def test_a_threshold_beats_one_half_on_rare_positives(metric, reference):
    p, y = rare_positives()
    blend, y_test = one_model(p, y, metric)
    assert reference(y_test, blend.predict()) > reference(y_test, p[4000:] > 0.5) + 0.08


def test_each_label_gets_its_own_threshold():
    blend, _ = one_model(*rare_positives(2), "f1_macro")
    rare, common = (rule.points[0] for rule in blend.recipe.rule.rules)
    assert rare < common - 0.08


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1_macro"])
def test_rare_classes_are_lifted(metric):
    random = np.random.default_rng(0)
    z = random.normal(size=(6000, 3)) + np.array([2.5, 0, -0.5])
    blend, y = one_model(softmax(z, 1), (z + random.gumbel(size=z.shape)).argmax(1), metric)
    assert (
        sk.balanced_accuracy_score(y, blend.predict())
        > sk.balanced_accuracy_score(y, z[3000:].argmax(1)) + 0.04
    )


def test_cut_points_beat_rounding():
    random = np.random.default_rng(0)
    guess = 3 + 0.6 * random.normal(size=6000)
    blend, y = one_model(guess, (guess + random.normal(size=6000)).round().clip(1, 5), "qwk")
    tuned, rounded = (
        sk.cohen_kappa_score(y, v, weights="quadratic")
        for v in (blend.predict(), guess[3000:].round().clip(1, 5))
    )
    assert tuned > rounded + 0.03


@pytest.mark.parametrize("method", ["weights", "greedy"])
def test_overconfident_probabilities_are_calibrated(method):
    p, y = rare_positives()
    blend, y_test = one_model(expit(2 * np.log(p / (1 - p))), y, "logloss", method)
    assert sk.log_loss(y_test, blend.predict()) < sk.log_loss(y_test, p[4000:]) + 0.004


def test_snapping_is_used_only_where_it_helps():
    random = np.random.default_rng(0)
    y = random.integers(0, 6, 4000).astype(float)
    assert not (one_model(y + 0.35 * random.normal(size=4000), y, "mae")[0].predict() % 1).any()
    assert (one_model(y + random.normal(size=4000), y, "rmse")[0].predict() % 1).any()


@pytest.mark.parametrize("method", ["weights", "greedy", "hill"])
def test_rmsle_is_blended_in_log_space_and_never_negative(method):
    random = np.random.default_rng(0)
    y = random.gamma(0.5, size=2000)
    blend, _ = one_model(y + 0.3 * random.normal(size=2000), y, "rmsle", method)
    assert "log1p" in blend.summary.description
    assert blend.predict().min() >= 0


def test_top_k_lists_are_written_with_spaces(tmp_path):
    oof, test, y, _ = pools.arrays("multiclass")
    blend = kblend.combine(kblend.Pool(oof=oof, test=test, y=np.array(["a", "b", "c"])[y]), "map@2")
    first = blend.write(tmp_path / "out.csv").read_text().splitlines()[1]
    assert first == " ".join(blend.predict()[0])
    assert blend.predict().shape == (150, 2)
