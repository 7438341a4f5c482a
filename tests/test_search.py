import os
import signal
import subprocess
import sys
import time

import numpy as np
import optuna
import pools
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import kblend

POSTGRES = os.environ.get("KBLEND_TEST_POSTGRES")


def shortfall_cost(y, predicted):
    return np.mean(np.where(predicted < y, 8, 1) * np.abs(predicted - y))


def stored_trials(storage, study="kblend"):
    storage = storage if "://" in str(storage) else JournalStorage(JournalFileBackend(str(storage)))
    return optuna.load_study(study_name=study, storage=storage).trials


def started(folder, *arguments):
    command = [sys.executable, "-m", "kblend", "search", "oof/*.csv", *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for_trials(journal, process):
    while not (journal.exists() and journal.read_text().count("\n") > 20):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("binary", "auc"), ("binary", "f1"), ("multiclass", "accuracy"), ("graded", "qwk"), ("targets", "mae")],
)
def test_the_fit_is_never_below_the_solver_or_the_best_model(kind, metric):
    pool = pools.pool(kind)
    blend = kblend.search(pool, metric, trials=25, keep_search=True)
    sign = 1 if blend.summary.higher_is_better else -1
    assert all(sign * blend.fit_score >= sign * model.score - 1e-9 for model in blend.summary.models)
    rounding = 1e-7  # the search applies the solver's weights to float32 inputs
    assert sign * blend.fit_score >= sign * kblend.combine(pool, metric, "weights").fit_score - rounding
    assert sign * blend.fit_score >= sign * blend.study.best_value - 1e-9


def test_trials_improve_the_held_out_score_under_an_asymmetric_cost():
    pool = pools.pool("regression", rows=800)
    blend = kblend.search(pool, shortfall_cost, direction="minimize", trials=60)
    scores = {candidate.method: candidate.cv_score for candidate in blend.summary.candidates}
    assert blend.cv_score == scores["optuna"] < 0.65 * scores["start"]
    assert kblend.combine(pool, shortfall_cost, direction="minimize").cv_score < 0.65 * scores["start"]


def test_the_start_is_kept_when_the_search_does_not_beat_it(capfd):
    pool = pools.pool(rows=1500)
    blend = kblend.search(pool, "logloss", trials=30)
    assert blend.weights == pytest.approx(kblend.combine(pool, "logloss", "weights").weights)
    assert "the result is the start" in " ".join(blend.summary.notes)
    assert len(blend.study.trials) == 30
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random", optuna.samplers.RandomSampler(1)], ids=str)
def test_other_samplers(sampler):
    study = kblend.search(pools.pool(), trials=15, sampler=sampler).study
    assert not type(study.sampler).__module__.startswith("kblend")
    assert len({trial.value for trial in study.trials}) > 10


@pytest.mark.parametrize("options", [{"subset": True}, {}, {"negative": True}, {"fuser": "rank"}], ids=str)
def test_the_cap_on_models_holds(options):
    blend = kblend.search(pools.pool(models=8), trials=25, max_models=3, keep_search=True, **options)
    assert 1 < np.count_nonzero(list(blend.weights.values())) <= 3


@pytest.mark.parametrize(
    "fuser", ["mean", "geometric", "harmonic", "power", "median", "rank", "log", "vote", "any"]
)
def test_weights_are_searched_under_any_fuser(fuser, tmp_path):
    oof, test, y, _ = pools.arrays(models=5)
    blend = kblend.search(
        kblend.Pool(oof=oof, test=test, y=y), "auc", trials=20, fuser=fuser, keep_search=True
    )
    assert len({trial.value for trial in blend.study.trials}) > 1
    assert ("power" in blend.study.best_params) == (fuser in ("power", "any"))
    np.testing.assert_array_equal(
        kblend.Blend.load(blend.save(tmp_path / "b.json")).predict(test), blend.predict()
    )


def test_the_objective_can_be_the_mean_over_folds():
    oof, _, y, _ = pools.arrays("regression", models=1)
    pool = kblend.Pool(oof=oof, y=y, folds=np.arange(400) % 4)
    study = kblend.search(pool, "spearman", trials=1, objective="folds").study
    assert study.best_value == pytest.approx(np.mean(kblend.inspect(pool, "spearman").fold_scores["m0"]))


def test_the_time_limit_stops_the_search():
    blend = kblend.search(pools.pool(), trials=10**6, time_limit=1)
    assert "stopped by the time limit" in " ".join(blend.summary.notes) or blend.study is None
    assert blend.cv_score > 0.7


@pytest.mark.parametrize("name", ["study.log", "study.db"])
def test_a_study_resumes_without_replaying(name, tmp_path):
    pool, storage = pools.pool(), tmp_path / name
    first = kblend.search(pool, trials=8, storage=storage, sampler="cmaes").study.trials
    both = kblend.search(pool, trials=16, storage=storage, sampler="cmaes").study.trials
    assert [trial.params for trial in both[:8]] == [trial.params for trial in first]
    assert len({str(trial.params) for trial in both}) == 16
    assert not any(trial.system_attrs for trial in both)  # where CMA-ES would keep a pickle


def test_a_study_of_other_data_or_another_metric_is_refused(tmp_path):
    kblend.search(pools.pool(), "auc", trials=2, storage=tmp_path / "s.log")
    for pool, metric, cause in (
        (pools.pool(seed=1), "auc", "predictions"),
        (pools.pool(), "logloss", "metric"),
    ):
        with pytest.raises(kblend.KblendError, match=f"other {cause}"):
            kblend.search(pool, metric, trials=4, storage=tmp_path / "s.log")
    assert (
        len(
            kblend.search(
                pools.pool(seed=1), trials=3, storage=tmp_path / "s.log", study="other"
            ).study.trials
        )
        == 3
    )


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("keep me")
    with pytest.raises(kblend.KblendError, match="not an Optuna journal"):
        kblend.search(pools.pool(), storage=tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "keep me"


@pytest.mark.parametrize(
    "url", ["nodriver://me:hunter2@db/x", "sqlite://me:hunter2@db/x", "sqlite://me:a@b:hunter2@db/x"]
)
def test_a_password_stays_out_of_errors(url):
    with pytest.raises(kblend.KblendError) as raised:
        kblend.search(pools.pool(), storage=url)
    assert "hunter2" not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_killed_search_resumes_and_ctrl_c_keeps_the_best(tmp_path):
    pools.write_folder(tmp_path)
    journal = tmp_path / "study.log"
    killed = started(tmp_path, "--trials", 10**6, "--storage", journal)
    wait_for_trials(journal, killed)
    killed.kill()
    killed.communicate()
    saved = [trial.params for trial in stored_trials(journal)]
    resumed = started(tmp_path, "--trials", 10**6, "--storage", journal)
    while len(stored_trials(journal)) <= len(saved):
        assert resumed.poll() is None
        time.sleep(0.1)
    resumed.send_signal(signal.SIGINT)
    output = resumed.communicate()[0]
    assert resumed.returncode == 0, output
    assert "Ctrl-C" in output
    assert (tmp_path / "submission.csv").exists()
    assert [trial.params for trial in stored_trials(journal)[: len(saved)]] == saved


@pytest.mark.parametrize(
    "kind",
    [
        "journal",
        pytest.param(
            "postgres", marks=pytest.mark.skipif(not POSTGRES, reason="KBLEND_TEST_POSTGRES is not set")
        ),
    ],
)
def test_two_processes_share_one_search(kind, tmp_path):
    pools.write_folder(tmp_path)
    storage, study = POSTGRES if kind == "postgres" else tmp_path / "study.log", f"shared-{time.time_ns()}"
    workers = [
        started(tmp_path, "--trials", 400, "--storage", storage, "--study", study, "-o", f"{at}.csv")
        for at in range(2)
    ]
    outputs = [worker.communicate()[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    trials = stored_trials(storage, study)
    assert 400 <= len(trials) < 800
    assert len({trial.user_attrs["key"].split("-")[0] for trial in trials}) == 2
    if kind == "postgres":
        from sqlalchemy import make_url

        written = "".join([*outputs, *(path.read_text() for path in tmp_path.glob("*.json"))])
        assert make_url(POSTGRES).password not in written
