"""The table of base models. They are named and not imported, so that listing them loads nothing heavy."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Kind:
    module: str
    classifier: str
    regressor: str
    style: Literal["trees", "scaled"] = "trees"
    defaults: dict[str, Any] = field(default_factory=dict)


_FOREST = {"n_estimators": 200}
KINDS = {
    "rf": Kind("sklearn.ensemble", "RandomForestClassifier", "RandomForestRegressor", defaults=_FOREST),
    "et": Kind("sklearn.ensemble", "ExtraTreesClassifier", "ExtraTreesRegressor", defaults=_FOREST),
    "tree": Kind("sklearn.tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "bagging": Kind("sklearn.ensemble", "BaggingClassifier", "BaggingRegressor", "scaled"),
    "adaboost": Kind("sklearn.ensemble", "AdaBoostClassifier", "AdaBoostRegressor"),
    "gbdt": Kind("sklearn.ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
    "linear": Kind("sklearn.linear_model", "LogisticRegression", "Ridge", "scaled", {"max_iter": 1000}),
    "svm": Kind("sklearn.svm", "SVC", "SVR", "scaled"),
    "knn": Kind(
        "sklearn.neighbors", "KNeighborsClassifier", "KNeighborsRegressor", "scaled", {"n_neighbors": 15}
    ),
    "mlp": Kind("sklearn.neural_network", "MLPClassifier", "MLPRegressor", "scaled", {"max_iter": 500}),
    # One thread each: the folds run side by side.
    "xgboost": Kind("xgboost", "XGBClassifier", "XGBRegressor", defaults={"n_jobs": 1}),
    "lightgbm": Kind("lightgbm", "LGBMClassifier", "LGBMRegressor", defaults={"n_jobs": 1, "verbose": -1}),
    "catboost": Kind(
        "catboost",
        "CatBoostClassifier",
        "CatBoostRegressor",
        defaults={"thread_count": 1, "verbose": False, "allow_writing_files": False},
    ),
}
DEFAULT_MODELS = ("rf", "et", "gbdt", "linear")
