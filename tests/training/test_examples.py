import runpy
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import kblend

ROOT = Path(__file__).parents[2]


def printed(script, arguments, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script, *arguments.split()])
    runpy.run_path(str(ROOT / "scripts" / script), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_vertebral(monkeypatch, capsys):
    rows = printed("vertebral.py", "--shuffles 1", monkeypatch, capsys)[1:]
    means = [float(row.split()[-5]) for row in rows]
    assert len(means) == 4
    assert min(means) > 70


def test_stacking_against_blending(monkeypatch, capsys):
    rows = printed("stacking_vs_blending.py", "--rows 200 --repeats 1", monkeypatch, capsys)[2:]
    accuracies = [float(row.split()[-4]) for row in rows]
    assert len(accuracies) == 9
    assert min(accuracies) > 0.6


def test_blending_the_example_helps_on_its_test_rows():
    tests = sorted(ROOT.glob("submissions/*.csv"))
    assert sum(path.stat().st_size for path in [*tests, *ROOT.glob("oof/*.csv")]) < 10**6
    singles = [pd.read_csv(path, index_col="id") for path in tests]
    truth = load_digits().target[singles[0].index]
    best = min(log_loss(truth, single.div(single.sum(axis=1), axis=0)) for single in singles)
    assert log_loss(truth, kblend.combine(kblend.load(str(ROOT / "oof/*.csv"))).predict()) < 0.9 * best
