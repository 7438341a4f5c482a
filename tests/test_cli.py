import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pools
import pytest
from click.testing import CliRunner

import kblend
from kblend.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    pools.write_folder(tmp_path)
    monkeypatch.chdir(tmp_path)


def run(command, code=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def said(command):
    """The refusal, on one line."""
    return " ".join(run(command, 1).stderr.split())


def as_json(command):
    return json.loads(run(f"{command} --json").stdout)


def test_combine_writes_the_submission_and_says_what_it_understood():
    text = run("combine oof/*.csv").stdout
    assert all(
        word in text for word in ("binary", "auc", "assumed", "m0", "cv_score", "fit_score", "submission.csv")
    )
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert pl.read_csv("submission.csv")["id"].to_list() == list(range(300, 450))


def test_json_holds_the_promised_keys():
    result = as_json("combine oof/*.csv --metric logloss")
    assert (result["task"], result["metric"], result["rows"], result["output"]) == (
        "binary",
        "logloss",
        300,
        "submission.csv",
    )
    assert result["cv_score"] > 0
    assert {"name", "oof", "test", "score", "weight"} <= result["models"][0].keys()
    assert {"best", "weights"} <= {candidate["method"] for candidate in result["candidates"]}


@pytest.mark.parametrize(
    "command",
    [
        "combine",
        "combine --metric f1",
        "combine --method best",
        "combine --method vote --metric accuracy",
        "search --trials 9",
        "stack --meta gbdt",
        "stack --meta et --no-residual",
    ],
)
def test_a_rerun_and_apply_give_the_same_bytes(command):
    run(f"{command} oof/*.csv")
    first = Path("submission.csv").read_bytes(), Path("submission.blend.json").read_bytes()
    run(f"{command} oof/*.csv")
    Path("oof").rename("gone")
    run("apply submission.blend.json submissions/*.csv -o again.csv")
    run("apply submission.blend.json submissions/*.csv")
    assert (Path("submission.csv").read_bytes(), Path("submission.blend.json").read_bytes()) == first
    assert Path("again.csv").read_bytes() == first[0]


def test_apply_needs_only_the_models_in_use():
    run("combine oof/*.csv --method mean --weights m0=1,m1=0,m2=3")
    run("apply submission.blend.json submissions/test_m0.csv submissions/test_m2.csv -o again.csv")
    assert Path("again.csv").read_bytes() == Path("submission.csv").read_bytes()
    assert "m2" in said("apply submission.blend.json submissions/test_m0.csv -o other.csv")


@pytest.mark.parametrize(
    "content", ["", "[1]", '{"kblend_format": 1, "a": NaN}', '{"kblend_format": 1}', '{"kblend_format": 99}']
)
def test_a_damaged_or_later_blend_is_refused(content):
    Path("bad.blend.json").write_text(content)
    assert "bad.blend.json" in said("apply bad.blend.json submissions/*.csv")


def test_only_kblends_own_submission_is_replaced_unasked():
    run("combine oof/*.csv")
    Path("submission.csv").write_text("mine")
    assert "did not write it" in said("combine oof/*.csv")
    assert Path("submission.csv").read_text() == "mine"
    run("combine oof/*.csv -o submission.csv")
    assert Path("submission.csv").read_text() != "mine"


@pytest.mark.parametrize("target", ["oof/oof_m0.csv", "oof/../submissions/test_m1.csv"])
def test_an_input_is_never_overwritten(target):
    before = Path(target).read_bytes()
    assert "one of the inputs" in said(f"combine oof/*.csv -o {target}")
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_write_leaves_nothing(failure, monkeypatch):
    def fail(path, content):
        path.write_text("half")
        raise failure

    monkeypatch.setattr("kblend.store.write", fail)
    run("combine oof/*.csv --method mean", 1)
    assert sorted(path.name for path in Path().iterdir()) == ["oof", "submissions"]


def test_without_test_files_the_blend_is_still_reported():
    for path in Path("submissions").iterdir():
        path.unlink()
    result = as_json("combine oof/*.csv")
    assert result["output"] is None
    assert result["cv_score"] > 0.7


def test_a_public_submission_joins_at_its_fixed_share():
    public = pl.read_csv("submissions/test_m0.csv").with_columns(pl.col("pred") ** 2)
    public.write_csv("public.csv")
    alone = as_json("combine oof/*.csv --metric logloss --method weights -o alone.csv")
    mixed = as_json(
        "combine oof/*.csv --test submissions --test public.csv --weights public=0.25 "
        "--metric logloss --method weights"
    )
    assert mixed["cv_score"] == alone["cv_score"]
    assert "cv_score leaves it out" in " ".join(mixed["warnings"])
    expected = 0.75 * pl.read_csv("alone.csv")[:, 1] + 0.25 * public["pred"]
    np.testing.assert_allclose(pl.read_csv("submission.csv")[:, 1], expected)
    run("apply submission.blend.json submissions/*.csv public.csv -o again.csv")
    assert Path("again.csv").read_bytes() == Path("submission.csv").read_bytes()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_blend_becomes_a_model_of_the_next_level(kind, tmp_path):
    pools.write_folder(tmp_path, kind)
    first = as_json("stack oof/*.csv --save-oof stacked")
    scores = {model["name"]: model["score"] for model in as_json("combine oof/*.csv")["models"]}
    assert scores["stacked"] == pytest.approx(first["cv_score"], abs=2e-3)


def test_a_metric_from_a_file():
    Path("costs.py").write_text("def worst(y, p):\n    return abs(y - p).max()\n")
    result = as_json("combine oof/*.csv --metric costs.py:worst --direction minimize --method mean")
    assert 0.5 < result["cv_score"] < 1


def test_shared_options_come_from_kblend_toml_unless_typed():
    Path("kblend.toml").write_text('metric = "f1"\nfolds = 3\ntarget = ["target"]\n')
    result = as_json("combine oof/*.csv --method mean")
    assert (result["metric"], result["folding"]) == ("f1", "3 stratified folds")
    assert "kblend.toml set metric" in " ".join(result["notes"])
    assert as_json("inspect oof/*.csv --metric brier")["metric"] == "brier"
    Path("kblend.toml").write_text('metrik = "f1"')
    assert "Did you mean metric" in said("combine oof/*.csv")


def test_inspect_shows_folds_correlations_and_ablation_and_writes_nothing():
    text = run("inspect oof/*.csv --ablation").stdout
    assert all(word in text for word in ("fold 4", "Correlation of errors", "without", "smallest set"))
    assert max(map(len, text.splitlines())) <= 80
    assert not Path("submission.csv").exists()
    assert "Correlation of predictions" in run("inspect submissions/*.csv").stdout


def test_long_and_hostile_names_fit_and_stay_text():
    oof, _, y, _ = pools.arrays(models=2)
    text = repr(kblend.combine(kblend.Pool(oof={"x" * 120: oof["m0"], "\x1b[31mred": oof["m1"]}, y=y)))
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text


def test_close_scores_get_more_digits():
    y = np.arange(100.0)
    text = repr(kblend.combine(kblend.Pool(oof={"a": y + 1, "b": y - 1.0000002}, y=y), method="best"))
    assert "1.0000002" in text


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_opens_with_examples_and_fits(command):
    text = run(f"{command} --help").stdout
    assert text.startswith("Examples:")
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], "numpy polars pandas scipy sklearn optuna matplotlib"),
        (
            ["combine", "submissions/*.csv", "--method", "rank"],
            "pandas scipy sklearn optuna matplotlib joblib",
        ),
        (["combine", "oof/*.csv"], "pandas sklearn optuna matplotlib"),
    ],
)
def test_commands_import_only_what_they_need(arguments, heavy):
    code = f"import sys, kblend.cli as c; c.main({arguments}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(loaded.splitlines()[-1].split()) & set(heavy.split())


def test_rows_repeated_for_each_seed_are_refused():
    table = pl.read_csv("oof/oof_m0.csv")
    pl.concat(
        [table.select("id", pl.lit(seed).alias("seed"), "target", "pred") for seed in (1, 2, 3)]
    ).write_csv("oof_r.csv")
    assert "for every seed" in said("combine oof_r.csv")


def test_hard_labels_of_three_classes_need_a_named_metric():
    oof, test, y, _ = pools.arrays("multiclass")
    names = np.array(["low", "mid", "high"])
    hard = [{name: names[p.argmax(1)] for name, p in each.items()} for each in (oof, test)]
    with pytest.raises(kblend.KblendError, match="--metric"):
        kblend.combine(kblend.Pool(*hard, y=names[y]))


@pytest.mark.parametrize(
    ("option", "typed", "meant"),
    [("--target", "outcom", "outcome"), ("--pred", "prd", "pred"), ("--folds", "outcom", "outcome")],
)
def test_a_misspelt_column_gets_a_suggestion(option, typed, meant):
    for path in Path("oof").iterdir():
        pl.read_csv(path).rename({"target": "outcome"}).write_csv(path)
    assert f"Did you mean {meant}?" in said(f"combine oof/*.csv {option} {typed}")


def test_a_sample_that_asks_for_the_other_class_is_not_filled_with_this_one():
    pl.DataFrame({"id": range(300, 450), "class_0": 0.5}).write_csv("sample.csv")
    assert "--positive 0" in said("combine oof/*.csv --method mean --sample sample.csv")
    run("combine oof/*.csv --method mean --sample sample.csv --positive 0")
    assert (
        np.corrcoef(pl.read_csv("submission.csv")["class_0"], pl.read_csv("submissions/test_m0.csv")["pred"])[
            0, 1
        ]
        < -0.7
    )
