"""Pools from arrays and frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kblend import KblendError, Pool


@pytest.mark.parametrize(
    "convert", [dict, pd.DataFrame, pl.DataFrame, lambda d: {k: list(v) for k, v in d.items()}]
)
def test_containers(contest, convert):
    contest.check(Pool(convert(contest.oof), convert(contest.test), contest.y))


def test_inputs_are_not_modified_and_the_pool_is_read_only(Contest):
    contest = Contest("multiclass")
    logits = {name: np.log(values) for name, values in contest.oof.items()}
    for values in (*logits.values(), contest.y):
        values.flags.writeable = False
    weights = np.ones(400)
    pool = Pool(logits, contest.test, contest.y, sample_weight=weights)
    contest.check(pool)
    assert pool.oof.flags.c_contiguous
    assert not pool.oof.flags.writeable
    assert weights.flags.writeable
    assert repr(pool) == "<Pool: multiclass, 3 of 3 models, 400 OOF rows, 150 test rows, findings: 0>"


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(400),
        pd.Index(np.arange(400) * 3),
        pd.Index(np.arange(400) + 1, name="key"),
        pd.Index([f"r{at:03}" for at in range(400)]),
    ],
)
def test_pandas_indexes_are_aligned(contest, index):
    oof = {
        name: pd.Series(v, index).sample(frac=1, random_state=ord(name)) for name, v in contest.oof.items()
    }
    folds = pd.Series(contest.folds, index)[::-1]
    pool = Pool(oof, contest.test, pd.Series(contest.y, index), folds=folds)
    contest.check(pool)
    np.testing.assert_array_equal(pool.folds, contest.folds)


def test_arrays_follow_the_order_of_y(contest):
    index = contest.random.permutation(400) * 2
    pool = Pool(contest.oof, y=pd.Series(contest.y, index))
    np.testing.assert_array_equal(pool.oof[0, :, 0], contest.oof["a"][index.argsort()])
    np.testing.assert_array_equal(pool.y[:, 0], contest.y[index.argsort()])


def test_a_test_index_becomes_the_ids(contest):
    test = pd.DataFrame(contest.test, pd.Index(contest.test_ids[::-1], name="key"))
    pool = Pool(contest.oof, test, contest.y)
    assert pool.test_ids["key"][0] == "100149"
    assert pool.test_id_ranks[0] == 149


def test_columns_of_a_wide_frame_by_name(contest):
    frame = pl.DataFrame({"id": contest.ids, "won": contest.y == 1, "fold": contest.folds, **contest.oof})
    pool = Pool(frame, contest.test, "won", folds="fold")
    contest.check(pool)
    assert pool.task.classes == (False, True)


def test_every_column_of_a_frame_of_models_is_one(contest):
    frame = pd.DataFrame(
        {"oof_a": contest.oof["a"], "votes": contest.oof["b"].round(), "weak": contest.random.random(400)}
    )
    assert Pool(frame, y=contest.y).names == ("a", "votes", "weak")


def test_float32_stays_only_if_all_is(contest):
    singles = {name: values.astype(np.float32) for name, values in contest.oof.items()}
    assert Pool(singles, y=contest.y).oof.dtype == np.float32
    assert Pool(singles, contest.test, contest.y).oof.dtype == np.float64


def test_whole_numbers_against_grades_are_regression(Contest):
    contest = Contest("multiclass")
    assert Pool({n: v.argmax(1) for n, v in contest.oof.items()}, y=contest.y).task.kind == "regression"


def test_several_targets_and_one_hot_labels(Contest):
    contest = Contest("multiclass")
    contest.check(Pool(contest.oof, contest.test, np.eye(3)[contest.y]))
    labels = contest.random.random((400, 3)) < contest.oof["a"]
    assert Pool(contest.oof, y=labels).task.kind == "multilabel"


def test_test_predictions_alone(contest):
    for test in (contest.test, pd.DataFrame(contest.test)):
        pool = Pool(test=test)
        assert (pool.task.kind, pool.oof, pool.test.shape) == ("scores", None, (3, 150, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "pass y"),
        ({"y": np.ones(400)}, "all 1"),
        ({"y": np.arange(399) % 2}, "400 rows.*399"),
        ({"oof": {}}, "at least one model"),
        ({"oof": {"a": np.full(400, np.inf)}}, "infinite"),
        ({"oof": {"a": np.ones((400, 2, 2))}}, "shape"),
        ({"test": {"z": np.ones(5)}}, "Name them alike"),
        ({"sample_weight": -np.ones(400)}, "from 0 up"),
        ({"positive": 5}, "--positive"),
        ({"scale": "sqrt"}, "log1p"),
        ({"keep": "z"}, "'z'"),
    ],
)
def test_bad_input(contest, change, message):
    with pytest.raises(KblendError, match=message):
        Pool(**{"oof": contest.oof, "y": contest.y} | change)


@pytest.mark.parametrize("scale", [100, 10**7])
def test_whole_number_targets_in_an_array_are_not_ids(scale):
    random = np.random.default_rng(0)
    y = (scale * (3 + random.normal(size=(300, 2)))).round()
    oof = {name: y + scale * random.normal(size=y.shape) for name in "ab"}
    np.testing.assert_array_equal(Pool(oof, y=y).y, y)


def test_arrays_with_a_column_of_ids_are_aligned_by_it(contest):
    shuffled = {
        name: contest.random.permutation(np.c_[contest.test_ids, values])
        for name, values in contest.test.items()
    }
    pool = Pool(test=shuffled)
    in_order = pool.test[:, np.argsort(pool.test_id_ranks), 0]
    np.testing.assert_array_equal(in_order, list(contest.test.values()))
