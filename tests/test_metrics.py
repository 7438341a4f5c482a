from functools import partial

import numpy as np
import pools
import pytest
from scipy import stats
from sklearn import metrics as sk

import kblend
from kblend.metrics import METRICS, Scorer, resolve

ROWS = 300
random = np.random.default_rng(0)
WEIGHTS = random.integers(0, 4, ROWS).astype(float)
BINARY = random.integers(0, 2, ROWS)
CLASSES = random.integers(0, 3, ROWS)
NUMBERS = random.gamma(2, size=ROWS) + 0.1
SCORES = {
    "smooth": random.random(ROWS),
    "tied": random.integers(0, 5, ROWS) / 4,
    "extreme": random.choice([0, 1e-20, 0.5, 1 - 1e-16, 1], ROWS),
}
weighted = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def score(name, truth, submitted, weights=None, multiclass=False, labels=()):
    scorer = Scorer(resolve(name), multiclass, labels)
    return scorer(truth.reshape(len(truth), -1), submitted.reshape(len(truth), -1), weights)


def gini(y, p, sample_weight):
    return 2 * sk.roc_auc_score(y, p, sample_weight=sample_weight) - 1


@weighted
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("auc", sk.roc_auc_score),
        ("gini", gini),
        ("average_precision", sk.average_precision_score),
        ("logloss", sk.log_loss),
        ("brier", sk.brier_score_loss),
    ],
)
def test_binary_scores_match_scikit_learn(name, reference, scores, weights):
    expected = reference(BINARY, SCORES[scores], sample_weight=weights)
    assert score(name, BINARY, SCORES[scores], weights) == pytest.approx(expected, abs=1e-10)


def test_auc_takes_negative_scores_and_signed_zeros():
    for scores in (
        SCORES["tied"] - 0.5,
        np.where(SCORES["tied"] > 0.5, 1, np.copysign(0, SCORES["smooth"] - 0.5)),
    ):
        assert score("auc", BINARY, scores) == pytest.approx(sk.roc_auc_score(BINARY, scores))


def test_auc_of_one_class_is_undefined():
    assert np.isnan(score("auc", np.ones(ROWS, int), SCORES["smooth"]))


@weighted
def test_multiclass_scores_match_scikit_learn(weights):
    p = np.random.default_rng(1).dirichlet([1, 1, 1], ROWS)
    own = partial(score, truth=CLASSES, submitted=p, weights=weights, multiclass=True)
    assert own("logloss") == pytest.approx(sk.log_loss(CLASSES, p, sample_weight=weights))
    assert own("auc") == pytest.approx(sk.roc_auc_score(CLASSES, p, multi_class="ovr", sample_weight=weights))
    assert own("brier") == pytest.approx(
        np.average(np.square(p - np.eye(3)[CLASSES]).sum(1), weights=weights)
    )


@weighted
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("predicted_classes", [2, 3, 4], ids=["one never predicted", "all", "one never true"])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("accuracy", sk.accuracy_score),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("f1_macro", partial(sk.f1_score, average="macro")),
        ("f1_micro", partial(sk.f1_score, average="micro")),
        ("f1_weighted", partial(sk.f1_score, average="weighted")),
        ("mcc", sk.matthews_corrcoef),
        ("qwk", partial(sk.cohen_kappa_score, weights="quadratic", labels=range(4))),
    ],
)
def test_label_metrics_match_scikit_learn(name, reference, predicted_classes, weights):
    guesses = np.where(SCORES["smooth"] < 0.5, CLASSES, np.arange(ROWS) % 4) % predicted_classes
    expected = reference(CLASSES, guesses, sample_weight=weights)
    assert score(name, CLASSES, guesses, weights, True, (0, 1, 2, 3)) == pytest.approx(expected)


@weighted
def test_f1_matches_scikit_learn_on_one_label_and_on_many(weights):
    truth, guesses = np.random.default_rng(2).integers(0, 2, (2, ROWS, 3))
    expected = sk.f1_score(truth[:, 0], guesses[:, 0], sample_weight=weights)
    assert score("f1", truth[:, 0], guesses[:, 0], weights, labels=(0, 1)) == pytest.approx(expected)
    for average in ("macro", "micro", "weighted"):
        expected = sk.f1_score(truth, guesses, average=average, sample_weight=weights)
        assert score(f"f1_{average}", truth, guesses, weights, labels=(0, 1)) == pytest.approx(expected)


def by_rows(loss, root=False):
    return lambda y, p, sample_weight: np.average(loss(y, p), weights=sample_weight) ** (0.5 if root else 1)


def repeated(reference):
    def weighted_by_repeats(y, p, sample_weight):
        counts = 1 if sample_weight is None else sample_weight.astype(int)
        return reference(np.repeat(y, counts), np.repeat(p, counts))

    return weighted_by_repeats


@weighted
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rmse", sk.root_mean_squared_error),
        ("mse", sk.mean_squared_error),
        ("rmsle", sk.root_mean_squared_log_error),
        ("mae", sk.mean_absolute_error),
        ("medae", repeated(sk.median_absolute_error)),
        ("mape", sk.mean_absolute_percentage_error),
        ("smape", by_rows(lambda y, p: 2 * abs(p - y) / (abs(y) + abs(p)))),
        ("rmspe", by_rows(lambda y, p: ((p - y) / y) ** 2, root=True)),
        ("r2", sk.r2_score),
        ("pinball@0.9", partial(sk.mean_pinball_loss, alpha=0.9)),
        ("pearson", repeated(lambda y, p: stats.pearsonr(y, p)[0])),
    ],
)
def test_number_metrics_match_their_references(name, reference, weights):
    guesses = NUMBERS * (0.5 + SCORES["tied"])
    assert score(name, NUMBERS, guesses, weights) == pytest.approx(
        reference(NUMBERS, guesses, sample_weight=weights)
    )


def test_spearman_shares_tied_ranks():
    assert score("spearman", NUMBERS.round(), SCORES["tied"]) == pytest.approx(
        stats.spearmanr(NUMBERS.round(), SCORES["tied"])[0]
    )


def test_map_at_k_credits_the_place_of_the_true_label():
    lists = np.array([[0, 1, 2], [0, 1, 2], [0, 1, 2], [0, 1, 2]])
    assert score("map@3", np.array([0, 1, 2, 3]), lists, multiclass=True) == pytest.approx(
        (1 + 1 / 2 + 1 / 3) / 4
    )


def test_several_targets_are_averaged():
    truth, guesses = np.random.default_rng(3).normal(size=(2, ROWS, 3))
    assert score("rmse", truth, guesses) == pytest.approx(sk.root_mean_squared_error(truth, guesses))


@pytest.mark.parametrize(
    ("spelling", "name"), [("roc_auc", "auc"), ("neg_log_loss", "logloss"), ("F1", "f1")]
)
def test_other_spellings(spelling, name):
    assert resolve(spelling) is METRICS[name]


def test_a_misspelt_metric_gets_a_suggestion():
    with pytest.raises(kblend.KblendError, match="Did you mean logloss"):
        resolve("logloos")


def test_a_function_scores_as_the_built_in_does():
    pool = pools.pool("regression")
    own = kblend.combine(pool, sk.mean_absolute_error, "mean", direction="minimize")
    assert own.cv_score == pytest.approx(kblend.combine(pool, "mae", "mean").cv_score)


def test_a_function_of_labels_gets_the_labels_themselves():
    oof, test, y, _ = pools.arrays()
    pool = kblend.Pool(oof=oof, test=test, y=np.array(["no", "yes"])[y])
    f1 = partial(sk.f1_score, pos_label="yes")
    blend = kblend.combine(pool, f1, "weights", direction="maximize", metric_takes="labels")
    assert blend.cv_score > 0.65
    assert set(blend.predict()) == {"no", "yes"}


def test_a_function_needs_a_direction_and_its_failure_is_explained():
    with pytest.raises(kblend.KblendError, match="--direction"):
        kblend.combine(pools.pool(), sk.roc_auc_score)
    with pytest.raises(kblend.KblendError, match="--metric-takes labels"):
        kblend.combine(pools.pool(), sk.f1_score, "mean", direction="maximize")


def test_a_distance_to_classes_that_are_not_0_and_1_is_refused():
    oof, _, y, _ = pools.arrays()
    with pytest.raises(kblend.KblendError, match="coded as 0 and 1"):
        kblend.combine(kblend.Pool(oof=oof, y=2 * y - 1), "rmse")
