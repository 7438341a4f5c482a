"""Files as people save them give the clean files' pool, or a message that names the cause."""

import gzip
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kblend.errors import KblendError
from kblend.files import load

EDITS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "padding": lambda text: text.replace(",", " , "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "empty rows": lambda text: text + ",\n,\n",
    "title": lambda text: "Predictions of Tuesday\n\n" + text,
    "upper case": str.upper,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "no last line end": str.rstrip,
    "float ids": lambda text: re.sub(r"(?m)^\d+", r"\g<0>.0", text),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("model", "ab")
def test_spellings_of_csv(contest, edit, model):
    contest.save()
    for path in (Path(f"oof_{model}.csv"), Path(f"test_{model}.csv")):
        path.write_bytes(EDITS[edit](path.read_text()).encode())
    pool = load("oof_*")
    contest.check(pool)
    assert not pool.findings


def test_formats(Contest):
    contest = Contest(models="abcde").save()
    for side in ("oof", "test"):
        Path(f"{side}_a.csv.gz").write_bytes(gzip.compress(Path(f"{side}_a.csv").read_bytes()))
        pl.read_csv(f"{side}_b.csv").write_parquet(f"{side}_b.parquet")
        np.save(f"{side}_c.npy", getattr(contest, side)["c"])
        with zipfile.ZipFile(f"{side}_e.zip", "w") as archive:
            archive.write(f"{side}_e.csv")
    np.savez("d.npz", oof=contest.oof["d"], test=contest.test["d"], scores=np.ones(5))
    for path in Path().glob("*.csv"):
        path.unlink()
    contest.check(load("."))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"id,target,pred\n", "no rows"),
        ("id,target,pred\n10,1,0.5\n".encode("utf-16"), "UTF-8"),
        (b"id,pred,pred\n10,1,0.5\n", "more than one column"),
        (b"id,target,pred\n10,1,0,5\n", "row of 4 cells"),
        (b"10,1,0.5\n11,0,0.2\n", "--no-header"),
    ],
)
def test_broken_files(contest, content, cause):
    contest.save()
    Path("oof_b.csv").write_bytes(content)
    with pytest.raises(KblendError, match=f"oof_b.csv.*{cause}"):
        load("oof_*")


@pytest.mark.parametrize("name", ["oof_a.csv", "oof_b.csv", "test_a.csv", "test_b.csv"])
def test_truncated_text(contest, name):
    contest.save()
    Path(name).write_text(Path(name).read_text()[:-300].rstrip()[:-3])
    with pytest.raises(KblendError, match=name):
        load("oof_*")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "csv.gz", "zip"])
def test_truncated_binary(contest, suffix):
    contest.save()
    np.save("x.npy", contest.oof["a"])
    np.savez("x.npz", contest.oof["a"])
    pl.read_csv("oof_a.csv").write_parquet("x.parquet")
    Path("x.csv.gz").write_bytes(gzip.compress(Path("oof_a.csv").read_bytes()))
    Path(f"oof_x.{suffix}").write_bytes(Path(f"x.{suffix.replace('zip', 'npz')}").read_bytes()[:900])
    with pytest.raises(KblendError, match="oof_x"):
        load("oof_*")


def test_pickles_are_never_opened(contest):
    contest.save()
    np.save("oof_x.npy", contest.oof["a"].astype(object))
    with pytest.raises(KblendError, match="pickled"):
        load("oof_*")


def test_a_word_far_down_is_named(Contest):
    Contest(rows=5000).save()
    lines = Path("oof_b.csv").read_text().splitlines()
    lines[4321] = lines[4321].rpartition(",")[0] + ",oops"
    Path("oof_b.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(KblendError, match=r"oof_b.csv.*'oops'"):
        load("oof_*")


def test_ids_anywhere_and_in_any_order(contest, write):
    contest.save()
    order = contest.random.permutation(contest.rows)
    write("oof_a.csv", {"": np.arange(400), "p": contest.oof["a"][order], "ID": contest.ids[order]})
    write("oof_c.csv", {"y_true": contest.y, "c_prob": contest.oof["c"]})
    write("train.csv", {"id": contest.ids, "age": order, "target": contest.y})
    contest.check(load("oof_*", labels="train.csv"))


def test_ids_in_several_columns(contest, write):
    for name in contest.oof:
        order = contest.random.permutation(400)
        key = {"store": [f"s{at // 100}" for at in order], "day": order % 100}
        write(f"oof_{name}.csv", {**key, "sold": contest.y[order], "pred": contest.oof[name][order]})
        write(
            f"test_{name}.csv",
            {"store": ["s9"] * 75 + ["s8"] * 75, "day": np.arange(150) % 75, "pred": contest.test[name]},
        )
    pool = load("oof_*")
    contest.check(pool)
    assert pool.test_ids.columns == ["store", "day"]


def test_text_ids_stay_text(write):
    ids = ["007", "7", "NA", "1e3"]
    write("sub_a.csv", {"id": ids, "p": [0.1, 0.2, 0.3, 0.4]})
    write("sub_b.csv", {"id": ids[::-1], "p": [0.8, 0.7, 0.6, 0.5]})
    pool = load("sub_*")
    assert pool.test_ids["id"].to_list() == ids
    assert pool.test[1, :, 0].tolist() == [0.5, 0.6, 0.7, 0.8]


def test_pandas_row_numbers_restore_the_order(contest, write):
    contest.save()
    order = contest.random.permutation(400)
    write("oof_b.csv", {"": order, "0": contest.oof["b"][order]})
    contest.check(load("oof_*"))


def test_position_is_refused_when_files_disagree_on_it(contest):
    contest.save()
    pl.read_csv("oof_b.csv").reverse().write_csv("oof_b.csv")
    np.save("oof_d.npy", contest.oof["a"])
    with pytest.raises(KblendError, match=r"oof_d.npy.*order"):
        load("oof_*")


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("oof_a.csv", lambda f: pl.concat([f, f[:2]]), "repeated ids.*10, 11"),
        ("oof_b.csv", lambda f: pl.concat([f, f[:2]]), "repeated ids.*10, 11"),
        ("test_b.csv", lambda f: pl.concat([f, f[:1]]), "repeated ids.*100000"),
        ("test_b.csv", lambda f: f[2:], "lacks ids 100000, 100001"),
        ("test_b.csv", lambda f: pl.concat([f, f[:1].with_columns(id=pl.col("id") * 2)]), "200000"),
        ("test_b.csv", lambda f: f.with_columns(pl.col("pred").shift()), "NaN.*100000"),
        ("oof_b.csv", lambda f: f.with_columns(pl.col("id") + 5000), "ids that"),
        ("oof_b.csv", lambda f: f.drop("id")[2:], "398 rows.*400"),
    ],
)
def test_wrong_rows(contest, name, edit, message):
    contest.save()
    edit(pl.read_csv(name)).write_csv(name)
    with pytest.raises(KblendError, match=f"{name}.*{message}"):
        load("oof_*")


def test_sample_of_other_rows(contest, write):
    contest.save()
    write("sample.csv", {"id": contest.test_ids + 1, "target": [0.5] * 150})
    with pytest.raises(KblendError, match=r"test_a.csv.*sample.csv"):
        load("oof_*", sample="sample.csv")


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("wide_side", ["oof", "test", "both"])
def test_wide_tables(Contest, write, kind, wide_side):
    contest = Contest(kind).save()

    def wide(side):
        for path in Path().glob(f"{side}_*"):
            path.unlink()
        values = getattr(contest, side)
        return {k: v for name in "cab" for k, v in contest.columns(values[name], f"{side}_{name}").items()}

    if wide_side != "test":
        write("oof.csv", {"target": contest.y, **wide("oof")})
    if wide_side != "oof":
        write("test_preds.csv", {"id": contest.test_ids, **wide("test")})
    contest.check(load("oof*"))


def test_numbered_models_are_no_classes(Contest, write):
    contest = Contest("regression")
    grades = np.digitize(contest.y, [2500, 3500]) + 1
    models = {f"model_{at + 1}": np.log(values) - 6 for at, values in enumerate(contest.oof.values())}
    write("oof.csv", {"target": grades, **models})
    pool = load("oof.csv")
    assert (pool.task.kind, pool.names) == ("regression", tuple(models))


def test_binary_as_two_columns_logits_and_extras(contest, write):
    contest.save()
    for side, ids, labels in (("oof", contest.ids, {"target": contest.y}), ("test", contest.test_ids, {})):
        a, b, c = getattr(contest, side).values()
        write(f"{side}_a.csv", {"id": ids, **labels, "prob_1": a, "prob_0": 1 - a})
        write(f"{side}_b.csv", {"id": ids, **labels, "pred": np.log(b / (1 - b))})
        extras = {"age": contest.random.uniform(20, 60, len(c)), "pred_class": (c > 0.5).astype(int)}
        write(f"{side}_c.csv", {"id": ids, **extras, **labels, "proba": c})
    contest.check(load("oof_*"))


def test_class_columns_in_any_order_and_spelling(Contest, write):
    contest = Contest("multiclass", models="abcd")
    classes = np.array(["High", "Low", "Very High"])
    headers = {
        "a": {"Very High": 2, "High": 0, "Low": 1},
        "b": {"prob_low": 1, "prob_very_high": 2, "prob_high": 0},
        "c": {"score_3": 2, "score_1": 0, "score_2": 1},
    }
    for side, ids in (("oof", contest.ids), ("test", contest.test_ids)):
        values = getattr(contest, side)
        for name, header in headers.items():
            write(f"{side}_{name}.csv", {"id": ids, **{k: values[name][:, at] for k, at in header.items()}})
        np.save(f"{side}_d.npy", np.log(values["d"]) + 3)
    write("train.csv", {"id": contest.ids, "risk": classes[contest.y]})
    pool = load("oof_*", labels="train.csv")
    contest.check(pool)
    assert pool.task.classes == tuple(classes)


def test_unnamed_class_columns_are_checked(Contest, write):
    contest = Contest("multiclass")
    write("train.csv", {"y": np.array(["low", "mid", "high"])[contest.y]})
    for name in contest.oof:
        np.save(f"oof_{name}.npy", contest.oof[name])
        np.save(f"test_{name}.npy", contest.test[name])
    with pytest.raises(KblendError, match="--classes low,mid,high"):
        load("oof_*", labels="train.csv")
    contest.check(load("oof_*", labels="train.csv", classes="low,mid,high"))


def test_a_class_that_no_row_has(Contest):
    contest = Contest("multiclass")
    contest.y[contest.y == 2] = 0
    assert load(contest.save() and "oof_*").task.classes == (0, 1, 2)


def test_hard_labels_and_lists_become_class_columns(write):
    y = ["a", "b", "c", "a", "b", "c"]
    write("oof_hard.csv", {"id": range(6), "label": y, "pred": ["a", "b", "b", "c", "b", "c"]})
    write("oof_top.csv", {"id": range(6), "label": y, "pred": ["a b", "c b", "c a", "b a", "b c", "a"]})
    pool = load("oof_*")
    assert pool.oof[0, 2].tolist() == [0, 1, 0]
    np.testing.assert_allclose(pool.oof[1, 1], [0, 1 / 3, 2 / 3])


def test_several_targets(Contest, write):
    one, two = Contest("regression"), Contest("regression", seed=1)
    for name in one.oof:
        write(f"oof_{name}.csv", {"u": one.y, "v": two.y, "pred_v": two.oof[name], "pred_u": one.oof[name]})
        write(f"test_{name}.csv", {"id": one.test_ids, "v": two.test[name], "u": one.test[name]})
    pool = load("oof_*")
    assert pool.task.targets == ("u", "v")
    np.testing.assert_array_equal(pool.oof[0, :, 1], two.oof["a"])
    np.testing.assert_array_equal(pool.test[2, :, 0], one.test["c"])


def test_a_column_with_the_targets_name_can_hold_predictions(contest, write):
    contest.save()
    for name, values in contest.oof.items():
        write(f"oof_{name}.csv", {"id": contest.ids, "target": values})
    with pytest.raises(KblendError, match="--labels"):
        load("oof_*")
    write("train.csv", {"id": contest.ids, "x": contest.folds, "target": contest.y})
    contest.check(load("oof_*", labels="train.csv"))


def test_scale(Contest, write):
    contest = Contest("regression").save()
    for name in contest.oof:
        write(
            f"oof_{name}.csv", {"id": contest.ids, "target": contest.y, "pred": np.log1p(contest.oof[name])}
        )
    write("test_a.csv", {"id": contest.test_ids, "pred": np.log1p(contest.test["a"])})
    with pytest.raises(KblendError, match="--scale log1p"):
        load("oof_*")
    contest.check(load("oof_*", scale="log1p"))


def test_logged_labels_beside_raw_submissions(Contest):
    contest, logged = Contest("regression"), Contest("regression")
    logged.y, logged.oof = np.log1p(logged.y), {name: np.log1p(v) for name, v in logged.oof.items()}
    logged.save()
    with pytest.raises(KblendError, match="--scale log1p"):
        load("oof_*")
    contest.check(load("oof_*", scale="log1p"))


def test_scale_on_raw_values_is_refused(Contest):
    Contest("regression").save()
    with pytest.raises(KblendError, match="drop --scale"):
        load("oof_*", scale="log")


@pytest.mark.parametrize("cells", [[0, 1, 1], [0.25, 0.5, 0.75], ["x", "y", "x"]])
def test_no_header(write, cells):
    for name in "ab":
        write(f"{name}.csv", {"id": ["r1", "r2", "r3"], "p": cells}, include_header=False)
    with pytest.raises(KblendError, match="--no-header"):
        load("*.csv")
    assert load("*.csv", no_header=True).test.shape == (2, 3, 1)


def test_submissions_of_labels_and_lists(write):
    write("a/1.csv", {"id": [1, 2, 3], "y": ["TRUE", "FALSE", "TRUE"]})
    write("a/2.csv", {"id": [1, 2, 3], "y": [0, 0, 1]})
    pool = load("a")
    assert (pool.task.kind, pool.test[..., 0].tolist()) == ("labels", [[1, 0, 1], [0, 0, 1]])
    write("b/1.csv", {"id": [1, 2, 3], "y": ["x y z", "z x", "y z x"]})
    write("b/2.csv", {"id": [1, 2, 3], "y": ["y x", "z y", "x y"]})
    pool = load("b")
    assert (pool.task.kind, pool.test[:, 1].tolist()) == ("lists", [[2, 0, -1], [2, 1, -1]])


def test_row_values_from_columns_and_files(contest, write):
    contest.save()
    days = [f"2024-{at % 12 + 1}-01" for at in range(400)]
    write("train.csv", {"id": contest.ids, "target": contest.y, "user": contest.ids // 7, "day": days})
    write("split.csv", {"id": contest.ids[::-1], "kfold": contest.folds[::-1] + 1})
    np.save("w.npy", contest.ids / 2)
    pool = load(
        "oof_*", labels="train.csv", folds="split.csv", groups="user", time="day", sample_weight="w.npy"
    )
    np.testing.assert_array_equal(pool.folds, contest.folds)
    np.testing.assert_array_equal(pool.groups, contest.ids // 7 - 1)
    np.testing.assert_array_equal(pool.time, np.arange(400) % 12)
    np.testing.assert_array_equal(pool.sample_weight, contest.ids / 2)
    assert load("oof_*", folds="3").folds == 3
    with pytest.raises(KblendError, match="Did you mean user"):
        load("oof_*", labels="train.csv", groups="users")


def test_features(contest, write):
    contest.save()
    write(
        "train.csv", {"id": contest.ids, "x": contest.ids / 2, "town": ["p", "q"] * 200, "target": contest.y}
    )
    write("test.csv", {"town": ["q", "new"] * 75, "id": contest.test_ids[::-1], "x": [1.5] * 150})
    pool = load("oof_*", labels="train.csv", features="train.csv", test_features="test.csv")
    assert pool.features[:2].tolist() == [[5, 0], [5.5, 1]]
    np.testing.assert_array_equal(pool.test_features[:2], [[1.5, np.nan], [1.5, 1]])


def test_too_much_for_memory_is_refused_before_reading(contest, monkeypatch):
    contest.save()
    monkeypatch.setattr("kblend.inputs.limits._ALWAYS_FITS", 0)
    monkeypatch.setattr("kblend.inputs.limits._free_bytes", lambda: 100)
    monkeypatch.setattr("kblend.inputs.table.Table.read", None)
    with pytest.raises(KblendError, match="GB of memory"):
        load("oof_*")


def test_reading_imports_no_heavy_library(contest):
    contest.save()
    code = "import sys, kblend.files as f; f.load('test_*'); f.load('oof_*'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "scipy", "sklearn", "psutil"} & set(modules.split())


def test_whole_number_labels_in_the_first_column_are_no_ids(Contest, write):
    contest = Contest("regression", rows=60)
    prices = (100 * contest.y).round().astype(int)
    for name, values in contest.oof.items():
        write(f"oof_{name}.csv", {"price": prices, "pred": 100 * values})
    np.testing.assert_array_equal(load("oof_*").y[:, 0], prices)


def test_a_feature_or_a_rounded_score_is_not_taken_for_the_labels(contest, write):
    for name, values in contest.oof.items():
        write(f"one/oof_{name}.csv", {"id": contest.ids, "sex": contest.ids % 2, "pred": values})
        write(f"two/oof_{name}.csv", {"id": contest.ids, "target": values.round(), "prob": values})
    write("train.csv", {"id": contest.ids, "target": contest.y})
    for folder in ("one", "two"):
        with pytest.raises(KblendError, match="--labels"):
            load(folder)
        np.testing.assert_array_equal(load(folder, labels="train.csv").oof[0, :, 0], contest.oof["a"])


@pytest.mark.parametrize("key", ["pred", "preds"])
def test_beside_oof_an_archives_pred_is_for_the_test_rows(contest, key):
    for name in contest.oof:
        np.savez(f"{name}.npz", oof=contest.oof[name], y=contest.y, **{key: contest.test[name]})
    contest.check(load("*.npz"))


@pytest.mark.parametrize("rows", [400, 5000])
def test_a_last_row_of_totals_is_not_data(Contest, rows):
    contest = Contest("regression", rows).save()
    for path in "oof_a.csv", "oof_b.csv", "oof_c.csv", "test_b.csv":
        totals = ",".join(map(str, pl.read_csv(path).sum().row(0)[1:]))
        Path(path).write_text(f"{Path(path).read_text()}Total,{totals}\r\n,\n")
    contest.check(load("oof_*"))


def test_beside_oof_labels_an_archives_pred_is_out_of_fold(contest):
    for name in contest.oof:
        np.savez(f"{name}.npz", oof_true=contest.y, pred=contest.oof[name])
    np.testing.assert_array_equal(load("*.npz", labels=contest.y).oof[0, :, 0], contest.oof["a"])
