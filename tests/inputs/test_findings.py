"""Each finding fires when it should, and stays quiet when it should not."""

import numpy as np
import polars as pl
import pools
import pytest

from kblend import KblendError, Pool
from kblend.files import load


def pool_of(contest, **options):
    return Pool(contest.oof, contest.test, contest.y, **options)


def found(pool):
    return {finding.kind: finding.models for finding in pool.findings}


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("rows", [30, 400, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_sound_models_raise_nothing(Contest, kind, rows, seed):
    contest = Contest(kind, rows, rows, models="", seed=seed)
    for at, noise in enumerate([0.1, 0.3, 0.5, 0.5, 1, 1.5]):
        contest.add(f"m{at}", noise)
    pool = pool_of(contest)
    contest.check(pool)
    assert not found(pool)


@pytest.mark.parametrize("gap", [np.nan, 0])
@pytest.mark.parametrize("rows", ["fold", "block", "scattered"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_gaps_are_left_out(Contest, gap, rows, kind):
    contest = Contest(kind, rows=1000)
    lost = {
        "fold": contest.folds == 0,
        "block": contest.ids < 200,
        "scattered": contest.random.random(1000) < 0.8,
    }[rows]
    for values in contest.oof.values():
        values[lost] = gap
    pool = pool_of(contest, folds=contest.folds)
    np.testing.assert_array_equal(pool.y[:, 0], contest.y[~lost])
    assert f"{lost.sum()} of 1,000 rows" in pool.findings[-1].message
    assert set(pool.folds) == set(range(pool.folds.max() + 1))


@pytest.mark.parametrize("by_score", [False, True])
def test_a_forests_zeros_stay(contest, by_score):
    order = np.argsort(contest.oof["a"]) if by_score else np.arange(400)
    forest = np.where(contest.oof["a"] < 0.2, 0, contest.oof["a"].round(2))
    pool = Pool(
        {"forest": forest[order], "b": contest.oof["b"][order]}, y=contest.y[order], folds=contest.folds
    )
    assert len(pool.y) == 400


def test_absent_rows(contest):
    contest.save()
    pl.read_csv("oof_a.csv")[10:].write_csv("oof_a.csv")
    pl.read_csv("oof_b.csv")[:-20].write_csv("oof_b.csv")
    pool = load("oof_*")
    np.testing.assert_array_equal(pool.oof[0, :, 0], contest.oof["a"][10:-20])
    assert pool.ids["id"][0] == "20"


def test_a_sparse_model_does_not_take_everyones_rows(Contest):
    contest = Contest(models="abcd")
    contest.oof["a"][80:] = np.nan
    contest.oof["c"][:] = np.nan
    pool = pool_of(contest)
    assert (pool.names, len(pool.y), set(found(pool)["sparse"])) == (("b", "d"), 400, {"a", "c"})
    np.testing.assert_array_equal(pool.oof[1, :, 0], contest.oof["d"])
    assert len(pool_of(contest, keep="a").y) == 80


def test_labels_that_differ(Contest):
    contest = Contest("regression").save()
    frame = pl.read_csv("oof_a.csv")
    frame.with_columns(pl.col("target").cast(pl.Float32)).write_csv("oof_a.csv")
    assert not found(load("oof_*"))
    frame[3, "target"] = 1.0
    frame.write_csv("oof_a.csv")
    pool = load("oof_*")
    contest.check(pool)
    assert found(pool) == {"labels_differ": ("a",)}
    frame.drop("id").reverse().write_csv("oof_a.csv")
    with pytest.raises(KblendError, match=r"oof_a.csv.*different order"):
        load("oof_*")


def test_encoded_labels_agree_with_their_names(Contest, write):
    contest = Contest("multiclass").save()
    write("train.csv", {"id": contest.ids, "target": np.array(list("xyz"))[contest.y]})
    contest.check(load("oof_*", labels="train.csv"))


@pytest.mark.parametrize("names", ["b", "abc"])
def test_rows_in_another_order(Contest, names):
    contest = Contest(rows=2000)
    for name in names:
        contest.oof[name] = contest.oof[name][::-1]
    with pytest.raises(KblendError, match="different order"):
        pool_of(contest)


def test_a_useless_model_is_not_refused(Contest):
    contest = Contest(rows=2000)
    contest.oof["noise"], contest.test["noise"] = contest.random.random(2000), contest.random.random(150)
    assert found(pool_of(contest)) == {"unrelated": ("noise",)}


def test_test_rows_in_another_order(contest):
    contest.test["b"] = contest.test["b"][::-1]
    with pytest.raises(KblendError, match=r"^b: .*different order"):
        pool_of(contest)
    assert "b" in pool_of(contest, keep="b").names


def test_flipped(Contest, contest):
    flipped = Contest()
    flipped.oof["a"], flipped.test["a"] = 1 - contest.oof["a"], 1 - contest.test["a"]
    pool = pool_of(flipped)
    contest.check(pool)
    assert found(pool) == {"flipped": ("a",)}
    labels = np.where(contest.y, "bad", "good")
    with pytest.raises(KblendError, match="--positive bad"):
        Pool(contest.oof, contest.test, labels)
    contest.check(Pool(contest.oof, contest.test, labels, positive="bad"))


def test_one_models_class_order(Contest):
    contest, moved = Contest("multiclass"), Contest("multiclass")
    moved.oof["b"], moved.test["b"] = contest.oof["b"][:, [2, 0, 1]], contest.test["b"][:, [2, 0, 1]]
    pool = pool_of(moved)
    contest.check(pool)
    assert found(pool) == {"class_order": ("b",)}


def test_other_scales(Contest, contest):
    for side in (contest.oof, contest.test):
        side["a"] = side["a"].argsort().argsort() / len(side["a"])
    assert found(pool_of(contest)) == {"scale": ("a",)}
    raw, logged = Contest("regression"), Contest("regression")
    logged.oof["b"], logged.test["b"] = np.log1p(raw.oof["b"]), np.log1p(raw.test["b"])
    pool = pool_of(logged)
    raw.check(pool)
    assert found(pool) == {"scale": ("b",)}


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_leak_stays_out_unless_kept(Contest, kind, noise):
    contest = Contest(kind)
    truth = np.eye(3)[contest.y] if kind == "multiclass" else contest.y
    contest.oof["a"] = (1 - noise) * truth + noise * contest.oof["a"]
    pool = pool_of(contest)
    assert pool.names == ("b", "c")
    assert "--keep a" in pool.findings[0].message
    assert "a" in pool_of(contest, keep=["a"]).names


def test_an_easy_problem_is_no_leak(contest):
    for name, noise in zip("abc", [0.1, 0.2, 0.25], strict=True):
        contest.oof[name] = (contest.y + noise * contest.random.normal(size=400)).clip(0, 1)
    assert not found(Pool(contest.oof, y=contest.y))


def test_copies_and_constants(contest):
    contest.oof |= {"twin": contest.oof["a"], "flat": np.full(400, 0.4)}
    assert found(Pool(contest.oof, y=contest.y)) == {"copy": ("a", "twin"), "constant": ("flat",)}


@pytest.mark.parametrize(
    ("folds", "expected"), [(4 - np.arange(400) % 5, {}), (np.arange(400) // 80, {"folds_differ": ("a",)})]
)
def test_other_folds(contest, folds, expected):
    contest.save()
    for name in "abc":
        column = pl.Series("fold", folds if name == "a" else contest.folds)
        pl.read_csv(f"oof_{name}.csv").with_columns(column).write_csv(f"oof_{name}.csv")
    pool = load("oof_*")
    np.testing.assert_array_equal(pool.folds, contest.folds)
    assert found(pool) == expected


def test_drift(contest):
    contest.test["c"] = contest.test["c"] / 5
    assert found(pool_of(contest)) == {"drift": ("c",)}


def test_swapped_test_files(Contest):
    contest = Contest(rows=1000, test_rows=1000, models="ab")
    for side in (contest.oof, contest.test):
        for name in "ab":
            side[f"{name}2"] = (side[name] + 0.02 * contest.random.normal(size=1000)).clip(0, 1)
    contest.add("c")
    assert not found(pool_of(contest))
    contest.test["a"], contest.test["c"] = contest.test["c"], contest.test["a"]
    assert "wrong_pair" in found(pool_of(contest))


def test_a_useless_model_is_told_from_a_shuffled_one_by_its_test_rows():
    oof, test, y, _ = pools.arrays(rows=1000)
    oof["m0"] = np.random.default_rng(1).permutation(oof["m0"])
    with pytest.raises(KblendError, match="different order"):
        Pool(oof=oof, test=test, y=y)
    test["m0"] = np.random.default_rng(2).permutation(test["m0"])
    assert found(Pool(oof=oof, test=test, y=y)) == {"unrelated": ("m0",)}


def test_one_wild_test_prediction_is_not_taken_for_another_order(Contest):
    contest = Contest("regression")
    contest.test["a"][0] = 1e12
    assert pool_of(contest).names == ("a", "b", "c")


def test_a_single_test_row_is_not_taken_for_another_scale():
    random = np.random.default_rng(0)
    y = 0.385 + 0.05 * random.normal(size=500)
    oof = {name: y + 0.02 * random.normal(size=500) for name in "ab"}
    pool = Pool(oof, {name: np.expm1([values.mean()]) for name, values in oof.items()}, y)
    np.testing.assert_allclose(pool.test, 0.47, atol=0.01)


def test_one_huge_label_that_a_model_gets_right_is_no_leak(Contest):
    contest = Contest("regression")
    contest.y[0] = contest.oof["a"][0] = 1e7
    assert "leak" not in found(pool_of(contest))
