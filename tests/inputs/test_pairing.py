"""OOF files find their test files, and a glob's accidents are no models."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from kblend.errors import KblendError
from kblend.files import load


@pytest.mark.parametrize(
    ("oof", "test"),
    [
        ("oof_{}.csv", "sub_{}.csv"),
        ("oof_{}.csv", "preds_{}.csv"),
        ("oof_preds_{}.csv", "test_proba_{}.csv"),
        ("{}_oof.csv", "{}_test.csv"),
        ("{}_oof_train.csv", "{}_oof_test.csv"),
        ("val_{}.csv", "test_{}.csv"),
        ("oof/oof_{}.csv", "submissions/test_{}.csv"),
        ("oof/{}.csv", "test_preds/{}.csv"),
        ("oof/pred_{}.csv", "test/pred_{}.csv"),
        ("runs/{}/oof.csv", "runs/{}/submission_final.csv"),
        ("oof/{}/preds.csv", "test/{}/preds.csv"),
        ("{}/oof.csv", "submissions/{}.csv"),
        ("my runs [2]/oof_{}.csv", "my runs [2]/test_{}.csv"),
    ],
)
def test_conventions(contest, oof, test):
    contest.save(oof, test)
    for paths in (oof.format("*"), "**/*.csv"):
        pool = load(paths)
        contest.check(pool)
        assert not pool.findings


def test_folders_make_names_unique_and_keep_pairs_apart(Contest):
    contest = Contest(models=["one/x", "two/x", "three/x"])
    del contest.test["three/x"]
    pool = load(contest.save("{}_oof.csv", "{}_test.csv") and "*/*_oof.csv")
    assert pool.names == ("one/x", "two/x")
    assert [Path(model.test_source).parent.name for model in pool.models if model.test_source] == [
        "one",
        "two",
    ]


def test_a_near_name_is_only_a_suggestion(Contest):
    contest = Contest(models=["lgb", "xgb"]).save()
    Path("test_lgb.csv").rename("test_lgbm.csv")
    pool = load("oof_*")
    assert pool.names == ("xgb",)
    assert pool.models[0].left_out
    np.testing.assert_array_equal(pool.models[0].oof[:, 0], contest.oof["lgb"])
    assert "--test lgb=test_lgbm.csv" in pool.findings[-1].message
    contest.check(load("oof_*", test="lgb=test_lgbm.csv"))
    contest.check(load("*.csv", test={"lgb": "test_lgbm.csv"}))
    with pytest.raises(KblendError, match="Did you mean lgb"):
        load("oof_*", test="lgbb=test_lgbm.csv")


def test_probabilities_are_preferred_to_finished_labels(contest, write):
    contest.save(test="test_proba_{}.csv")
    write("submission_a.csv", {"id": contest.test_ids, "target": contest.test["a"].round().astype(int)})
    contest.check(load("oof_*"))
    Path("test_proba_a.csv").unlink()
    assert load("oof_*").names == ("b", "c")


def test_brackets_in_a_name_are_no_pattern(write):
    write("m1.csv", {"id": [1, 2], "p": [0.1, 0.2]})
    write("m[1].csv", {"id": [1, 2], "p": [0.3, 0.4]})
    assert load("m[1].csv").test.ravel().tolist() == [0.3, 0.4]
    with pytest.raises(KblendError, match="No file matches"):
        load("n*.csv")


def test_strays(contest, write):
    for name in contest.oof:
        np.save(f"oof_{name}.npy", contest.oof[name])
        np.save(f"test_{name}.npy", contest.test[name])
    np.save("oof_targets.npy", contest.y)
    np.save("folds.npy", contest.folds)
    write("oof_correlations.csv", {"": list("abc"), **{name: [1.0, 0.9, 0.8] for name in "abc"}})
    write("sample_submission.csv", {"id": contest.test_ids, "target": [0] * 150})
    pool = load("*")
    contest.check(pool)
    np.testing.assert_array_equal(pool.folds, contest.folds)
    assert [finding.kind for finding in pool.findings].count("stray") == 4


def test_own_output_is_taken_only_when_asked(contest):
    contest.save()
    shutil.copy("test_a.csv", "test_blend.csv")
    Path("test_blend.blend.json").write_text("{}")
    Path("test_report.html").write_text("<p>")
    pool = load(sorted(Path().glob("test_*")))
    assert pool.names == ("a", "b", "c")
    assert [(finding.kind, finding.level) for finding in pool.findings] == [("own_output", "note")]
    assert "blend" in load("test_*", keep="test_blend").names


@pytest.mark.parametrize(
    "given", [{"paths": ["oof_*", "public.csv"]}, {"paths": "oof_*", "test": "public=public.csv"}]
)
def test_a_public_submission_joins_only_at_a_fixed_weight(contest, write, given):
    contest.save()
    write("public.csv", {"id": contest.test_ids[::-1], "target": contest.test["a"][::-1] / 2})
    pool = load(**given, fixed=["public", "a"])
    contest.check(pool)
    np.testing.assert_array_equal(pool.models[-1].test[:, 0], contest.test["a"] / 2)
    assert not pool.findings
    pool = load(["oof_*", "public.csv"])
    assert len(pool.models) == 3
    assert "public.csv" in pool.findings[0].message


@pytest.mark.parametrize("models", [["x", "y", "z"], ["lgb", "lgb_sub", "lgb_train", "lgb_proba", "logit"]])
def test_names_with_marker_words_keep_their_own_files(Contest, models):
    Contest(models=models).save()
    pool = load("*.csv")
    assert len(pool.names) == len(models)
    assert all(model.test_source == model.oof_source.replace("oof", "test") for model in pool.models)
