import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from kblend.cli import main

TRAIN = "train train.csv test.csv --model linear --model tree:max_depth=3"


def run(command, exit_code=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.mark.parametrize(
    "options",
    ["", "--holdout 0.3", "--groups shop", "--time day", "--holdout 0.4 --groups shop", "--dir run"],
)
def test_the_next_command_blends_the_files(messy, options):
    output = run(f"{TRAIN} {options}").stdout
    assert max(map(len, output.splitlines())) <= 80
    blend = json.loads(run(output.partition("Next: kblend ")[2] + " --json").stdout)
    assert (blend["task"], blend["metric"], len(blend["models"])) == ("binary", "auc", 2)
    submission = pd.read_csv("submission.csv", dtype={"id": str})
    assert list(submission.id) == list(messy.id[120:])
    assert submission.iloc[:, 1].groupby((messy.bought[120:] == "yes").to_numpy()).mean().diff().iloc[1] > 0.3


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_tables_without_ids(numbers, task):
    numbers[task].to_csv("train.csv", index=False)
    numbers[task].drop(columns="y")[:20].to_csv("test.csv", index=False)
    run(f"{TRAIN} --folds 3 --fold-weights 1,1,2")
    blend = json.loads(run("combine oof/*.csv --json").stdout)
    assert (blend["task"], blend["rows"]) == (task, 150)
    assert pd.read_csv("submission.csv").shape == (20, 3 if task == "multiclass" else 1)


def test_a_failure_shows_what_was_finished(messy):
    result = run(f"{TRAIN} --model bad=knn:n_neighbors=0", exit_code=1)
    assert result.stdout.splitlines()[-3].split() == ["bad", "failed"]
    assert "n_neighbors" in result.stderr
    assert "Kept the earlier files of linear" in run(TRAIN).stderr


def test_kblend_toml_sets_the_groups(messy):
    Path("kblend.toml").write_text('groups = "shop"\nfolds = 3\nmetric = "auc"\ntest = "submissions"')
    assert "Split: 3 folds, by group" in run(TRAIN).stdout
