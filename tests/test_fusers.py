import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kblend import KblendError, Pool, combine, fuse

A, B, C = np.array([1.0, 4.0]), np.array([4.0, 9.0]), np.array([16.0, 1.0])


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("mean", {}, [(2 + 4 + 16) / 4, (8 + 9 + 1) / 4]),
        ("geometric", {}, [64**0.25, 144**0.25]),
        ("harmonic", {}, [4 / (2 + 1 / 4 + 1 / 16), 4 / (1 / 2 + 1 / 9 + 1)]),
        ("power", {"power": 0.5}, [((2 + 2 + 4) / 4) ** 2, ((4 + 3 + 1) / 4) ** 2]),
        ("median", {}, [2.5, 4]),
        ("rank", {}, [0.25, 0.75]),
        ("log", {}, [(4 * 5 * 17) ** 0.25 - 1, (25 * 10 * 2) ** 0.25 - 1]),
    ],
)
def test_weighted_fusers_follow_their_definitions(method, options, expected):
    assert_allclose(fuse([A, B, C], method, [2, 1, 1], **options), expected)
    assert_allclose(fuse([C, A, B], method, [0.25, 0.5, 0.25], **options), expected)


@pytest.mark.parametrize("method", ["geometric", "harmonic"])
def test_a_zero_gives_zero_in_either_order(method):
    zero = np.array([0.0, 4.0])
    assert fuse([zero, B], method)[0] == fuse([B, zero], method)[0] == 0
    assert_allclose(fuse([zero, B], method, [0, 1]), B)


def test_a_negative_value_is_refused_where_undefined():
    with pytest.raises(KblendError, match="undefined below 0"):
        fuse([A, -B], "geometric")


def test_a_constant_column_has_the_middle_rank():
    assert_allclose(fuse([[7, 7, 7], [1, 3, 2]], "rank"), [0.25, 0.75, 0.5])


def test_log_fusion_of_probabilities():
    assert_allclose(fuse([[0.9], [0.5]], "log"), [0.75])
    assert_allclose(fuse([[[0.8, 0.1, 0.1]], [[0.2, 0.4, 0.4]]], "log"), [[0.5, 0.25, 0.25]])


def test_votes_count_weights():
    votes = [["a", "b"], ["b", "c"], ["b", "c"]]
    assert_array_equal(fuse(votes, "vote"), ["b", "c"])
    assert_array_equal(fuse(votes, "vote", [0.55, 0.25, 0.2]), ["a", "b"])


def test_ties_are_random_under_the_seed_or_go_to_the_first_label():
    votes = [np.zeros(400, int), np.ones(400, int)]
    assert 0.4 < fuse(votes, "vote").mean() < 0.6
    assert_array_equal(fuse(votes, "vote", seed=1), fuse(votes[::-1], "vote", seed=1))
    assert (fuse(votes, "vote", seed=1) != fuse(votes, "vote", seed=2)).any()
    assert not fuse(votes, "vote", ties="first").any()


def test_fractional_weights_tie_exactly():
    assert 0.4 < fuse([[0] * 400, [0] * 400, [1] * 400], "vote", [0.1, 0.2, 0.3]).mean() < 0.6


def test_a_row_without_a_majority_is_rejected():
    votes = [["a", "a"], ["a", "b"], ["b", "c"]]
    assert_array_equal(fuse(votes, "majority", reject="unsure"), ["a", "unsure"])
    assert_array_equal(fuse(votes, "majority", fallback=2), ["a", "c"])
    with pytest.raises(KblendError, match="1 of 2 rows"):
        fuse(votes, "majority")


def test_rejections_are_counted():
    pool = Pool(test={"x": ["a", "a"], "y": ["a", "b"], "z": ["b", "c"]})
    blend = combine(pool, method="majority", reject="unsure")
    assert_array_equal(blend.predict(), ["a", "unsure"])
    assert "1 of 2 test rows had no majority" in " ".join(blend.summary.notes)


def test_weights_stay_with_their_models():
    one = combine(Pool(test={"b": B + 0.5, "a": A}), method="mean", weights=[3, 1])
    other = combine(Pool(test={"a": A, "b": B + 0.5}), method="mean", weights={"b": 3, "a": 1})
    assert one.weights == other.weights == {"a": 0.25, "b": 0.75}
    assert_array_equal(one.predict(), other.predict())


@pytest.mark.parametrize(
    ("test", "metric", "method"),
    [
        ({"a": [0, 1, 1], "b": [1, 1, 0]}, None, "vote"),
        ({"a": ["x", "y", "y"], "b": ["x", "x", "y"]}, None, "vote"),
        ({"a": [0.1, 0.5, 0.7], "b": [0.2, 0.4, 0.9]}, None, "mean"),
        ({"a": [0.1, 0.5, 0.7], "b": [20, 40, 90.5]}, "auc", "rank"),
    ],
)
def test_auto_without_labels_goes_by_the_values(test, metric, method):
    assert combine(Pool(test=test), metric).summary.method == method


@pytest.mark.parametrize(
    "test", [{"a": [1, 2, 3], "b": [3, 2, 2]}, {"a": [0.1, 0.5, 0.7], "b": [20, 40, 90.5]}]
)
def test_auto_without_labels_asks_when_in_doubt(test):
    with pytest.raises(KblendError, match="--method"):
        combine(Pool(test=test))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([A, B[:1]],), "one shape"),
        (([A, B * np.nan],), "NaN"),
        (([A, B], "mean", [1]), "1 weights for 2"),
        (([A, B], "mean", [0, 0]), "above 0"),
        (([A, B], "meen"), "Did you mean mean"),
        (([pd.Series(A), pd.Series(B, [1, 0])],), "indexes differ"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(KblendError, match=message):
        fuse(*arguments)
