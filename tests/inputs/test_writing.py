"""Submissions take the sample's shape, and a saved layout reads and writes new files alike."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from kblend import KblendError
from kblend.files import load, load_test


def written(pool, values, form, name="out.csv", task=None):
    pool.layout.write(name, values, form, task or pool.task)
    return Path(name).read_text().splitlines()


def test_the_sample_sets_header_and_orders(Contest, write):
    contest = Contest("multiclass").save()
    write(
        "sample.csv", {"c2": [0.0] * 150, "ID": contest.test_ids[::-1], "c0": [0.5] * 150, "c1": [0.5] * 150}
    )
    pool = load("oof_*", sample="sample.csv")
    assert written(pool, pool.test[0], "scores")[0] == "c2,ID,c0,c1"
    np.testing.assert_array_equal(pl.read_csv("out.csv")["c2"], pool.test[0, :, 2])
    np.testing.assert_allclose(pool.test[0], contest.test["a"][::-1])
    with pytest.raises(KblendError, match=r"sample\.csv"):
        pool.layout.check("labels", pool.task)


@pytest.mark.parametrize(
    ("labels", "seen", "spelled"),
    [
        ([0, 1], "FALSE", ["FALSE", "TRUE"]),
        ([False, True], 0, ["0", "1"]),
        ([False, True], "True", ["False", "True"]),
        ([0.0, 1.0], 0.5, ["0", "1"]),
        (["No", "Yes"], "no", ["no", "yes"]),
        (["No", "Yes"], 0, ["0", "1"]),
        ([1, 2], 1, ["1", "2"]),
    ],
)
def test_labels_take_the_samples_spelling(contest, write, labels, seen, spelled):
    contest.y = np.array(labels)[contest.y]
    write("sample.csv", {"id": contest.save().test_ids, "y": [seen] * 150})
    pool = load("oof_*", sample="sample.csv")
    lines = written(pool, np.arange(150)[:, None] % 2, "labels")
    assert [line.split(",")[1] for line in lines[1:3]] == spelled
    assert pool.layout.holds == ("labels" if isinstance(seen, str) else "anything")


def test_names_for_coded_labels(Contest, write):
    write("sample.csv", {"id": Contest("multiclass").save().test_ids, "y": ["cat"] * 150})
    pool = load("oof_*", sample="sample.csv")
    for form, message in (("scores", "holds labels"), ("labels", "--classes")):
        with pytest.raises(KblendError, match=message):
            pool.layout.check(form, pool.task)
    pool = load("oof_*", sample="sample.csv", classes="dog,cat,eel")
    assert written(pool, np.tile([2, 0, -1], (150, 1)), "lists")[1] == "100000,eel dog"


def test_without_a_sample(contest):
    pool = load(contest.save() and "oof_*")
    assert written(pool, np.full((150, 1), 1e-30), "scores")[:2] == ["id,target", "100000,1e-30"]
    assert written(pool, np.full((150, 1), 3.0), "numbers")[1] == "100000,3"
    assert {path.name for path in pool.layout.inputs} == {path.name for path in Path().glob("*_?.csv")}
    with pytest.raises(KblendError, match="NaN"):
        written(pool, np.full((150, 1), np.nan), "scores")


def test_two_columns_for_two_classes(contest, write):
    write("sample.csv", {"id": contest.save().test_ids, "class_1": [0.5] * 150, "class_0": [0.5] * 150})
    assert (
        written(load("oof_*", sample="sample.csv"), np.full((150, 1), 0.25), "scores")[1]
        == "100000,0.25,0.75"
    )


def test_formats_by_suffix(contest):
    pool = load(contest.save() and "oof_*")
    for name in ("o.csv", "o.csv.gz", "o.tsv", "o.parquet", "o.zip"):
        pool.layout.write(name, pool.test[0], "scores", pool.task)
        np.testing.assert_array_equal(load(name).test[0], pool.test[0])
    assert gzip.decompress(Path("o.csv.gz").read_bytes()) == Path("o.csv").read_bytes()
    assert Path("o.tsv").read_text().startswith("id\ttarget\n")


def replay(pool, source, names=None, **options):
    saved = json.loads(json.dumps(pool.layout.to_json(Path("saved"))))
    assert str(Path.cwd()) not in str(saved)
    return load_test(
        source, saved=saved, relative_to=Path("saved"), task=pool.task, names=names or pool.names, **options
    )


@pytest.mark.parametrize("sample", [None, "sample.csv"])
def test_replay_gives_the_same_bytes(contest, write, sample):
    contest.oof["b"], contest.test["b"] = 1 - contest.oof["b"], 1 - contest.test["b"]
    contest.save("{}/oof.csv", "{}/submission_v2.csv")
    pl.read_csv("a/submission_v2.csv").reverse().write_csv("a/submission_v2.csv")
    write("sample.csv", {"ID": contest.random.permutation(contest.test_ids), "won": [0] * 150})
    pool = load("*/oof.csv", sample=sample)
    for path in Path().glob("*/oof.csv"):
        path.unlink()
    new = replay(pool, "*/submission_v2.csv", ["c", "b"])
    np.testing.assert_array_equal(new.values, pool.test[[2, 1]])
    assert written(new, new.values[0], "scores", task=pool.task) == written(pool, pool.test[2], "scores")
    assert "submission_v2.csv" in new.findings[0].message
    shutil.copytree("b", "later/b")
    assert replay(pool, "later/*/*.csv", ["b"]).values.shape == (1, 150, 1)


def test_replay_on_new_rows(contest, write):
    write("sample.csv", {"ID": contest.save().test_ids, "won": [0] * 150})
    pool = load("oof_*", sample="sample.csv")
    for name in "abc":
        write(f"new/sub_{name}.csv", {"id": ["x", "y"], "p": [0.25, 0.5]})
    new = replay(pool, "new")
    assert written(new, new.values[0], "scores", task=pool.task) == ["ID,won", "x,0.25", "y,0.5"]
    Path("new/sub_b.csv").rename("other.csv")
    with pytest.raises(KblendError, match="uses b"):
        replay(pool, "new")
    assert replay(pool, ["new", "b=other.csv"]).sources[1] == "other.csv"


def test_replay_in_memory(contest):
    pool = load(contest.save() and "oof_*")
    for source in (contest.test, pl.DataFrame(contest.test)):
        np.testing.assert_array_equal(replay(pool, source).values, pool.test)
    assert replay(pool, contest.test | {"a": contest.test["a"] / 1000 - 5}).values.max() <= 1


def test_replay_of_arrays_takes_the_samples_ids(Contest, write):
    contest = Contest("regression").save(test=None)
    for name, values in contest.test.items():
        np.save(f"test_{name}.npy", values)
    write("sample.csv", {"id": contest.test_ids, "price": [0] * 150})
    pool = load("oof_*", sample="sample.csv")
    assert replay(pool, "test_*").layout.ids.equals(pool.test_ids)
    Path("sample.csv").unlink()
    with pytest.raises(KblendError, match="--sample"):
        replay(pool, "test_*")
