import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from kblend import KblendError, train
from kblend.training.kinds import KINDS
from kblend.training.models import base_models

QUICK = dict.fromkeys(["rf", "et", "adaboost", "xgboost", "lightgbm", "catboost"], ":n_estimators=20")
QUICK |= {"gbdt": ":max_iter=20", "mlp": ":solver=lbfgs,max_iter=10", "bagging": ":n_estimators=5"}


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_model_learns_and_repeats(numbers, kind, task, tmp_path):
    pytest.importorskip(KINDS[kind].module)
    table, models = numbers[task], {"m": kind + QUICK.get(kind, "")}
    first, second = (train(table, target="y", models=models, folds=2, directory=None) for _ in range(2))
    np.testing.assert_array_equal(first.oof["m"], second.oof["m"])
    if task == "multiclass":
        assert np.mean(np.array(first.classes)[first.oof["m"].argmax(1)] == table.y) > 0.5
    else:
        assert first.scores["m"] > 0.7 if task == "binary" else first.scores["m"] < 0.8 * table.y.std()
    assert not list(tmp_path.iterdir())


def test_names_and_parameters():
    texts = [
        "rf",
        "rf:max_depth=3, max_features=log2,bootstrap=false",
        "net=mlp:hidden_layer_sizes=(8,4),alpha=1e-3",
    ]
    plain, tuned, net = base_models(texts, True, 7)
    assert [plain.name, tuned.name, net.name] == [
        "rf",
        "rf_max_depth_3_max_features_log2_bootstrap_false",
        "net",
    ]
    wanted = {"max_depth": 3, "max_features": "log2", "bootstrap": False, "random_state": 7}
    assert tuned.estimator.get_params().items() >= wanted.items()
    assert (net.estimator.hidden_layer_sizes, net.estimator.alpha) == ((8, 4), 1e-3)


def test_a_voted_bag_of_mixed_kinds_gives_shares_of_the_vote(numbers):
    bag = "bagging:base=tree+knn+linear,n_estimators=7,knn__n_neighbors=3"
    models = {"voted": bag + ",vote=true", "averaged": bag}
    oof = train(numbers["multiclass"], target="y", models=models, folds=2, directory=None).oof
    np.testing.assert_allclose(oof["voted"] * 7, (oof["voted"] * 7).round(), atol=1e-9)
    assert len(np.unique(oof["voted"].round(6))) > 4
    assert len(np.unique(oof["averaged"])) > 100


def test_class_weights_name_the_users_labels(numbers):
    models = {"plain": "linear", "tilted": LogisticRegression(class_weight={"yes": 50, "no": 1})}
    oof = train(numbers["binary"], target="y", models=models, directory=None).oof
    assert oof["tilted"].mean() > oof["plain"].mean() + 0.15


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("lightgmb", "Did you mean lightgbm"),
        ("rf:max_dept=3", "Did you mean max_depth"),
        ("rf:50", "Cannot read '50'"),
        ("bagging:base=knn,svm__C=2", "no bagging parameter"),
        ("xgboost", "pip install xgboost"),
        (["rf", "rf"], "Two models are named rf"),
        ([], "no model"),
        ([Ridge()], "is a regressor"),
        ([LogisticRegression], "such as Ridge"),
    ],
)
def test_bad_models(models, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(KblendError, match=message):
        base_models(models, True, 0)
