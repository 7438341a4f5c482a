from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import kblend
from kblend import KblendError, train


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def files():
    return {path: path.read_bytes() for path in Path().glob("*/*")}


class Latest(RegressorMixin, BaseEstimator):
    """Predicts the largest label that it was fitted to."""

    def fit(self, X, y):
        self.latest_ = y.max()
        return self

    def predict(self, X):
        return np.full(len(X), self.latest_)


class Interrupted(LogisticRegression):
    def fit(self, X, y):
        raise KeyboardInterrupt


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_oof_equals_cross_val_predict(numbers, task):
    table, forest = numbers[task], RandomForestClassifier(10, random_state=0)
    trained = train(table, target="y", models={"named": "rf:n_estimators=10", "own": forest})
    folds = PredefinedSplit(trained.folds)
    expected = cross_val_predict(forest, table[["a", "b", "c"]], table.y, cv=folds, method="predict_proba")
    for name in ("named", "own"):
        saved = read(f"oof/oof_{name}.csv").filter(like="pred").astype(float)
        np.testing.assert_array_equal(saved, expected[:, 1:] if task == "binary" else expected)


def test_preprocessing_is_fitted_inside_the_fold(numbers):
    table = numbers["regression"]
    table.loc[::4, "a"] = np.nan
    trained = train(table, target="y", models="linear", directory=None)
    reference = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), Ridge())
    expected = cross_val_predict(
        reference, table[["a", "b", "c"]], table.y, cv=PredefinedSplit(trained.folds)
    )
    np.testing.assert_allclose(trained.oof["linear"][:, 0], expected, rtol=1e-10)


def test_a_memoriser_scores_at_chance_and_no_bookkeeping_column_leaks():
    random = np.random.default_rng(0)
    y = np.sort(random.integers(0, 2, 1000))  # the ids and the row numbers give the label away
    table = pd.DataFrame(
        {"Unnamed: 0": range(1000), "PassengerId": range(1000), "x": random.random(1000), "y": y}
    )
    table["kfold"] = random.integers(0, 4, 1000)
    trained = train(table, target="y", models=["knn:n_neighbors=1", "tree"])
    assert all(abs(score - 0.5) < 0.05 for score in trained.scores.values())
    assert "Features: 1" in trained.understood
    assert list(read("oof/oof_tree.csv")) == ["PassengerId", "fold", "y", "pred"]
    np.testing.assert_array_equal(trained.folds, table.kfold)


def test_test_predictions_are_the_mean_of_fold_models_or_weighted_or_a_refit(numbers):
    table, model = numbers["regression"], Ridge()
    X, folds = table[["a", "b", "c"]], np.arange(150) % 3

    def predicted(**options):
        return train(table, X[:9], models={"m": model}, folds=folds, directory=None, **options).test["m"][
            :, 0
        ]

    fits = [clone(model).fit(X[folds != k], table.y[folds != k]) for k in range(3)]
    each = [fit.predict(X[:9]) for fit in fits]
    losses = np.array([np.mean((fit.predict(X) - table.y)[folds == k] ** 2) for k, fit in enumerate(fits)])
    np.testing.assert_allclose(predicted(), np.mean(each, 0))
    np.testing.assert_allclose(predicted(fold_weights=[3, 0, 1]), np.average(each, 0, [3, 0, 1]))
    np.testing.assert_allclose(predicted(fold_weights="loss"), np.average(each, 0, 1 / losses))
    np.testing.assert_allclose(predicted(refit=True), model.fit(X, table.y).predict(X[:9]))


def test_holdout_saves_only_the_held_rows(numbers):
    table = numbers["binary"]
    X = table[["a", "b", "c"]]
    trained = train(table, X, models={"m": LogisticRegression()}, holdout=0.3)
    held = trained.folds == 0
    assert len(read("oof/oof_m.csv")) == held.sum() == 45
    assert abs((table.y[held] == "yes").mean() - (table.y == "yes").mean()) < 0.025
    expected = LogisticRegression().fit(X[~held], table.y[~held]).predict_proba(X)[:, 1:]
    np.testing.assert_allclose(trained.test["m"], expected)
    np.testing.assert_allclose(trained.oof["m"][held], expected[held])


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}, {"folds": "block"}])
def test_by_time_no_fit_sees_the_future(options):
    days = np.random.default_rng(0).permutation(120) // 2
    table = pd.DataFrame({"x": 1.5, "day": days, "block": days // 10, "y": days + 0.5})
    trained = train(table, table[["x"]], target="y", models={"m": Latest()}, time="day", **options)
    saved = read("oof/oof_m.csv").astype(float)
    assert 0 < len(saved) < 120
    assert (saved.pred < saved.y).all()
    assert trained.test["m"].max() == (41.5 if "holdout" in options else 59.5)


@pytest.mark.parametrize("options", [{"folds": 3}, {"holdout": 0.3}])
def test_groups_stay_whole(messy, options):
    trained = train("train.csv", "test.csv", models="linear", groups="shop", **options)
    assert (pd.Series(trained.folds).groupby(messy.shop[:120]).nunique() == 1).all()


def test_text_categories_dates_and_gaps(messy):
    trained = train("train.csv", "test.csv", models=["linear", "tree", "gbdt:max_iter=20,min_samples_leaf=5"])
    assert min(trained.scores.values()) > 0.95
    assert "Features: 6, with text in colour, review, shop" in trained.understood
    oof, test = read("oof/oof_linear.csv"), read("submissions/test_linear.csv")
    assert [*oof.id, *test.id] == list(messy.id)
    assert list(oof.bought) == list(messy.bought[:120])
    assert np.mean((test.pred.astype(float) > 0.5).to_numpy() == (messy.bought[120:] == "yes")) > 0.85


def test_frames_give_what_files_give(messy):
    expected = train("train.csv", "test.csv", models="linear", drop=["size", "day", "blank"], directory=None)
    columns = {name: list(messy[name][:120]) for name in ("id", "colour", "review", "shop", "bought")}
    for frame in (
        pl.DataFrame(columns),
        pd.DataFrame(columns).set_index("id").astype({"colour": "category"}),
    ):
        trained = train(frame, target="bought", models="linear", directory=None)
        np.testing.assert_allclose(trained.oof["linear"], expected.oof["linear"])


def test_a_pipeline_gets_the_table_as_it_is(messy):
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LogisticRegression())
    assert train("train.csv", target="bought", models={"own": own}).scores["own"] > 0.6


def test_several_targets_and_hard_labels(numbers):
    table = numbers["regression"].assign(u=lambda t: (t.a > 0) * 1, v=lambda t: (t.b > 0) * 1)
    train(table, target=["u", "v"], models="linear", hard_labels=True)
    saved = read("oof/oof_linear.csv").astype(float)
    assert list(saved) == ["fold", "u", "v", "pred_u", "pred_v"]
    assert set(saved.pred_v) == {0, 1}
    assert (saved.pred_v == saved.v).mean() > 0.9


def test_a_class_of_one_row_keeps_its_column(numbers):
    table = numbers["multiclass"]
    table.loc[0, "y"] = 5
    oof = train(table, target="y", models="linear", directory=None).oof["linear"]
    assert oof.shape == (150, 4)
    assert oof[0, 1] == 0 < oof[:, 1].max()


def test_a_later_run_keeps_the_folds(messy):
    first = train("train.csv", "test.csv", models="linear", folds=3, groups="shop", seed=1)
    messy[:120][::-1].to_csv("train.csv", index=False)
    for name, options in {"tree": {}, "knn": {"folds": 3, "groups": "shop", "seed": 2}}.items():
        np.testing.assert_array_equal(
            train("train.csv", "test.csv", models=name, **options).folds[::-1], first.folds
        )
    for options in ({"folds": 4}, {"holdout": 0.3}, {"time": "day", "folds": 3}):
        with pytest.raises(KblendError, match="unlike the split asked for"):
            train("train.csv", "test.csv", models="svm", **options)
    with pytest.raises(KblendError, match="other rows or labels"):
        train("train.csv", target="shop", models="svm")


def test_folds_of_a_users_own_file_are_kept(numbers):
    table, folds = numbers["binary"], np.arange(150) // 50 + 1
    kblend.save_predictions("own", np.zeros(150), y=table.y.to_numpy(), folds=folds)
    np.testing.assert_array_equal(train(table, target="y", models="linear").folds, folds)


def test_an_interrupted_run_keeps_finished_models_and_resumes(messy):
    with pytest.raises(KeyboardInterrupt):
        train("train.csv", "test.csv", models={"linear": "linear", "second": Interrupted()})
    before = files()
    assert sorted(path.name for path in before) == ["oof_linear.csv", "test_linear.csv"]
    resumed = train("train.csv", "test.csv", models={"linear": "linear:C=0.01", "second": "tree"})
    assert (resumed.kept, list(resumed.oof)) == (["linear"], ["second"])
    assert files().items() > before.items()
    train("train.csv", "test.csv", models={"linear": "linear:C=0.01"}, overwrite=True)
    assert not files().items() & before.items()


def test_a_failed_model_does_not_stop_the_others(messy):
    with pytest.raises(KblendError, match=r"bad failed: .*max_depth.* other models are finished"):
        train("train.csv", "test.csv", models=["bad=tree:max_depth=-1", "linear"])
    assert sorted(path.name for path in files()) == ["oof_linear.csv", "test_linear.csv"]


def test_jobs_and_clusters_give_the_same_bytes(messy):
    def made(**options):
        train("train.csv", "test.csv", models=["rf:n_estimators=5", "linear"], overwrite=True, **options)
        return files()

    alone = made(jobs=1)
    assert made(jobs=2) == alone
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        assert made(scheduler=cluster.scheduler_address) == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "bougth"}, "Did you mean bought"),
        ({"test": None}, "with --target"),
        ({"target": "colour"}, "train.csv has no colour in data row"),
        ({"target": "review"}, "120 values, some of them text"),
        ({"task": "regression"}, "holds text"),
        ({"id": "shop"}, "repeats values of shop"),
        ({"holdout": 30}, "such as 0.3"),
        ({"holdout": 0.3, "folds": 5}, "Drop one"),
        ({"folds": 1}, "2 folds or more"),
        ({"folds": [0, 1]}, "one value for each"),
        ({"folds": np.arange(120) % 2, "groups": "shop"}, "leaks"),
        ({"folds": np.arange(120) % 2, "time": "day"}, "leaks"),
        ({"time": "review"}, "order is not certain"),
        ({"fold_weights": [1, 2]}, "5 non-negative"),
        ({"fold_weights": "loss", "refit": True}, "no folds to weigh"),
        ({"models": ["linear", "a/b=tree"]}, "cannot name"),
        ({"test": pd.read_csv}, "Give a path"),
    ],
)
def test_bad_input_writes_nothing(messy, options, message):
    with pytest.raises(KblendError, match=message):
        train(**{"train": "train.csv", "test": "test.csv", "models": "linear"} | options)
    assert not files()


def test_a_stray_word_among_numbers_is_named(messy):
    messy.loc[130, "size"] = "big"
    messy[120:].to_csv("test.csv", index=False)
    with pytest.raises(KblendError, match=r"test\.csv has 'big'"):
        train("train.csv", "test.csv", target="bought", models="tree")
    messy.to_csv("all.csv", index=False)
    warnings = train("all.csv", target="bought", models="tree").warnings
    assert [warning[:50] for warning in warnings] == ["size is read as categories, because it holds 'big'"]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%d %b %Y", "%B %d, %Y"])
def test_dates_that_are_not_iso_are_named(messy, spelling):
    messy.assign(day=pd.to_datetime(messy.day).dt.strftime(spelling)).to_csv("all.csv", index=False)
    assert "dates as 2024-01-31" in train("all.csv", target="bought", models="tree").warnings[0]


def test_a_spreadsheet_export_reads_alike(numbers):
    table = numbers["regression"].round(4)
    text = table.to_csv(index=False, sep=";", decimal=",", lineterminator=";\r\n")
    Path("t.csv").write_bytes((text + "\r\n").encode("utf-8-sig"))
    plain, exported = (train(each, target="y", models="linear", directory=None) for each in (table, "t.csv"))
    np.testing.assert_allclose(exported.oof["linear"], plain.oof["linear"])
    assert not exported.warnings


@pytest.mark.parametrize("options", [{}, {"holdout": 0.4}, {"time": "day"}, {"groups": "shop"}])
def test_the_pool_writes_a_submission_with_the_ids(messy, options):
    trained = train("train.csv", "test.csv", models=["linear", "knn"], directory=None, **options)
    submission = read(kblend.combine(trained.pool(), metric="accuracy").write())
    assert list(submission) == ["id", "bought"]
    assert list(submission.id) == list(messy.id[120:])
    assert np.mean(submission.bought.to_numpy() == messy.bought[120:].to_numpy()) > 0.7


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_pool_equals_the_files(numbers, task):
    trained = train(numbers[task], numbers[task][["a", "b", "c"]][:7], models=["linear", "knn"])
    direct, loaded = trained.pool(), kblend.load("oof/*.csv")
    assert direct.task == loaded.task
    for side in ("oof", "test", "y", "folds"):
        np.testing.assert_allclose(getattr(direct, side), getattr(loaded, side))
