"""Names that mislead, and columns that mean the same on both sides only if they are read with care."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kblend
from kblend import KblendError, Pool, load

LEVELS = np.array(["low", "medium", "high"])


def named(names, values):
    return dict(zip(names, values.T, strict=True))


@pytest.mark.parametrize("target", ["loss", "diff", "index", "pred_x"])
@pytest.mark.parametrize("told", [False, True])
def test_labels_with_a_misleading_name(Contest, write, target, told):
    contest = Contest("regression")
    for name in contest.oof:
        write(f"oof_{name}.csv", {"id": contest.ids, target: contest.y, "pred": contest.oof[name]})
        write(f"test_{name}.csv", {"id": contest.test_ids, "pred": contest.test[name]})
    contest.check(load("oof_*", target=target if told else None))


def test_predictions_named_after_a_target_called_loss(Contest, write):
    contest = Contest("regression")
    write("train.csv", {"id": contest.ids, "age": contest.signal[:400, 1], "loss": contest.y})
    for name in contest.oof:
        write(f"oof_{name}.csv", {"id": contest.ids, "loss": contest.oof[name]})
        write(f"test_{name}.csv", {"id": contest.test_ids, "loss": contest.test[name]})
    contest.check(load("oof_*", labels="train.csv"))


def test_by_products_are_not_labels(contest, write):
    for name, values in contest.oof.items():
        extras = {"loss": (values - contest.y) ** 2, "pred_class": (values > 0.5) * 1}
        write(f"oof_{name}.csv", {"id": contest.ids, "pred": values, **extras})
    with pytest.raises(KblendError, match="no column of labels"):
        load("oof_*")


@pytest.mark.parametrize("form", ["{}_true", "true_{}", "target_{}", "y_{}"])
def test_marked_labels_of_several_targets(Contest, write, form):
    both = {"toxic": Contest(), "severe_toxic": Contest(seed=1)}
    for name in "abc":
        labels = {form.format(target): own.y for target, own in both.items()}
        write(f"oof_{name}.csv", labels | {f"pred_{target}": own.oof[name] for target, own in both.items()})
    pool = load("oof_*")
    assert pool.task.targets == tuple(both)
    np.testing.assert_allclose(pool.oof[0, :, 1], both["severe_toxic"].oof["a"])
    np.testing.assert_array_equal(pool.y[:, 1], both["severe_toxic"].y)


def test_class_columns_name_the_target(Contest, write):
    contest, classes = Contest("multiclass"), np.array(["C", "CL", "D"])
    write("train.csv", {"id": contest.ids, "Age": contest.signal[:400, 0], "Status": classes[contest.y]})
    write("oof_a.csv", {"id": contest.ids, **named([f"Status_{c}" for c in classes], contest.oof["a"])})
    assert load("oof_a.csv", labels="train.csv").task.targets == ("Status",)


@pytest.mark.parametrize("classes", [["good", "bad"], ["bad", "good"], ["spam", "not_spam"]])
def test_a_lone_column_names_the_positive_class(contest, write, classes):
    for name in contest.oof:
        labels = {"id": contest.ids, "target": np.array(classes)[contest.y]}
        write(f"oof_{name}.csv", labels | {f"pred_{classes[1]}": contest.oof[name]})
        write(f"test_{name}.csv", {"id": contest.test_ids, f"pred_{classes[1]}": contest.test[name]})
    pool = load("oof_*")
    assert pool.task.classes == tuple(classes)
    contest.check(pool)


def test_a_test_file_with_only_the_other_class(contest, write):
    for name, values in contest.oof.items():
        write(f"oof_{name}.csv", {"id": contest.ids, "y": contest.y, "prob_0": 1 - values, "prob_1": values})
        write(f"test_{name}.csv", {"id": contest.test_ids, "prob_0": 1 - contest.test[name]})
    with pytest.raises(KblendError, match="--positive 0"):
        load("oof_*")
    np.testing.assert_allclose(load("oof_*", positive=0).test[0, :, 0], 1 - contest.test["a"])


@pytest.mark.parametrize("nameless", ["oof", "test"])
def test_nameless_class_columns_beside_unsorted_names(Contest, write, nameless):
    contest = Contest("multiclass")
    write("train.csv", {"target": contest.y if nameless == "oof" else LEVELS[contest.y]})
    for side in ("oof", "test"):
        for name, values in getattr(contest, side).items():
            if side == nameless:
                np.save(f"{side}_{name}.npy", values)
            else:
                write(f"{side}_{name}.csv", named(LEVELS, values))
    with pytest.raises(KblendError, match=r"low, medium, high.*--classes"):
        load("oof_*", labels="train.csv")
    contest.check(load("oof_*", labels="train.csv", classes=LEVELS))


def test_named_test_columns_do_not_follow_a_reordered_array(Contest):
    contest, classes = Contest("multiclass"), np.array(["x", "y", "z"])
    tests = {name: pd.DataFrame(values, columns=classes) for name, values in contest.test.items()}
    contest.check(Pool(contest.oof | {"a": contest.oof["a"][:, [1, 2, 0]]}, tests, classes[contest.y]))


def test_classes_orders_arrays_when_the_labels_are_numbers(Contest):
    contest = Contest("multiclass")
    moved = {name: values[:, [2, 0, 1]] for name, values in contest.oof.items()}
    pool = Pool(moved, y=contest.y, classes=[2, 0, 1])
    assert pool.task.classes == (2, 0, 1)
    np.testing.assert_allclose(pool.oof[0], moved["a"])


@pytest.mark.parametrize(
    "rows", [[[0, 0.5, 0.5]], [[1, 0, 0]], [[0, 0, 1], [1, 0, 0]], [[1, 0]], [[0, 1], [1, 0]]]
)
def test_a_few_whole_numbers_in_an_array_are_no_ids(Contest, rows):
    contest, rows = Contest("multiclass" if len(rows[0]) == 3 else "binary"), np.array(rows)
    blend = kblend.combine(Pool(contest.oof, contest.test, contest.y), method="mean")
    wanted = rows if rows.shape[1] == 3 else rows[:, 1]
    np.testing.assert_allclose(blend.predict(dict.fromkeys(contest.oof, rows)), wanted, atol=1e-6)


@pytest.mark.parametrize("form", ["parquet", "npz"])
def test_ids_of_binary_files_come_first(contest, form):
    for name in contest.oof:
        if form == "npz":
            np.savez(f"oof_{name}.npz", oof=contest.oof[name], target=contest.y)
            np.savez(f"test_{name}.npz", preds=contest.test[name], id=contest.test_ids)
        else:
            frame = pl.DataFrame({"target": contest.y, "pred": contest.oof[name]})
            frame.write_parquet(f"oof_{name}.parquet")
            pl.DataFrame({"target": contest.test[name], "id": contest.test_ids}).write_parquet(
                f"test_{name}.parquet"
            )
    kblend.combine(load("oof_*"), method="mean").write("out.csv")
    assert Path("out.csv").read_text().startswith("id,target\n100000,")


@pytest.mark.parametrize(
    ("oof", "test", "typed"),
    [
        ("{}_oofpreds.csv", "{}_testpreds.csv", "*_oofpreds.csv"),
        ("{}.val.csv", "{}.tst.csv", "*.val.csv"),
        ("runs/{}/oof.csv", "runs/{}/test.csv", "runs"),
    ],
)
def test_more_layouts(contest, oof, test, typed):
    contest.save(oof, test).check(load(typed))


def test_a_sample_alone_is_not_blended(contest, write):
    write("sample_submission.csv", {"id": contest.test_ids, "target": 0.5})
    with pytest.raises(KblendError, match="sample submission"):
        load(".")


@pytest.mark.parametrize(("pred", "label"), [("y", "target"), ("target", "label"), ("target", "price")])
def test_amounts_predicted_under_a_labels_name(Contest, write, pred, label):
    contest = Contest("regression")
    for name in contest.oof:
        write(f"oof_{name}.csv", {"id": contest.ids, pred: contest.oof[name], label: contest.y})
        write(f"test_{name}.csv", {"id": contest.test_ids, pred: contest.test[name]})
    contest.check(load("oof_*"))
