"""The options that the commands share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from kblend.cli.help import option
from kblend.methods import METHODS

Decorator = Callable[[Any], Any]
# The options that go to `kblend.load`.
READING = (
    "test", "labels", "target", "id", "pred", "classes", "positive", "folds", "groups", "time",
    "sample_weight", "features", "test_features", "scale", "no_header", "sample", "keep",
)  # fmt: skip


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _parsed_weights(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> Any:
    entries = [entry.strip().rpartition("=") for text in texts for entry in text.split(",")]
    try:
        names, weights = [name.strip() for name, _, _ in entries], [float(weight) for _, _, weight in entries]
    except ValueError:
        raise click.BadParameter("give numbers, as 3,2,2 or as lgbm=3,xgb=2") from None
    if any(names) and (not all(names) or len(set(names)) < len(names)):
        raise click.BadParameter("name every weight once, or name none")
    return dict(zip(names, weights, strict=True)) if any(names) else weights or None


_files, _columns, _scoring = (partial(option, group) for group in ("Files", "Columns", "Scoring"))
_running, _output = partial(option, "Running"), partial(option, "Output")
_method, _search, _stack = (partial(option, group) for group in ("Method", "Search", "Stacking"))
_flag: dict[str, Any] = {"is_flag": True, "default": None}


def _path(metavar: str = "FILE") -> dict[str, Any]:
    return {"type": click.Path(), "metavar": metavar}


paths = click.argument("paths", nargs=-1, required=True, type=click.Path())
sample = _files(
    "--sample", **_path(), help="A sample submission: its header, order and label spelling are followed."
)
test_features = _files("--test-features", **_path(), help="The test rows' own features.")
jobs = _running("--jobs", type=int, metavar="N", help="Cores to use. Default: all.")
as_json = _output("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
output = _output("-o", "--output", **_path(), help="The submission. Default: submission.csv.")
report = _output("--report", **_path("FILE.html"), help="Write a page with plots that opens offline.")

reading = together(
    paths,
    _files(
        "--test",
        multiple=True,
        **_path("[NAME=]PATH"),
        help="Test predictions: a file, folder or quoted glob. Repeats. Default: found from the OOF names.",
    ),
    _files("--labels", **_path(), help="True values, where the OOF files do not hold them."),
    sample,
    _files(
        "--scale", metavar="log1p|log", help="Predictions are on this scale; labels and submission are raw."
    ),
    _files("--no-header", is_flag=True, help="The files have no header row, and the submission gets none."),
    _files("--keep", multiple=True, metavar="MODEL", help="Blend this model although a check leaves it out."),
    _columns("--target", multiple=True, metavar="COL", help="The label column. Repeats."),
    _columns("--id", multiple=True, metavar="COL", help="The id column. Repeats."),
    _columns("--pred", multiple=True, metavar="COL", help="The prediction column. Repeats."),
    _columns(
        "--classes", metavar="A,B,C", help="What unnamed class columns mean. Default: the sorted labels."
    ),
    _columns("--positive", metavar="LABEL", help="The class that one column scores. Default: the last."),
)
features = together(
    _files("--features", **_path(), help="The training rows' own features, for the meta-model."),
    test_features,
)
scoring = together(
    _scoring(
        "--metric",
        metavar="NAME",
        help="f1, qwk, mae, map@3, ... or module:function. Default: auc, logloss or rmse, by the task.",
    ),
    _scoring("--direction", metavar="maximize|minimize", help="For your own function."),
    _scoring(
        "--metric-takes", metavar="scores|labels", help="What your own function is given. Default: scores."
    ),
    _scoring("--folds", metavar="COL|FILE|N", help="The folds. Default: a fold column in the files, else 5."),
    _scoring("--groups", metavar="COL|FILE", help="Rows of one group are held out together."),
    _scoring("--time", metavar="COL|FILE", help="Each block of time is predicted from the earlier ones."),
    _scoring("--sample-weight", metavar="COL|FILE", help="Each row's weight in the metric."),
)
running = together(
    _running("--seed", type=int, default=0, metavar="N", help="For folds, ties and searches. Default: 0."),
    jobs,
    _running("--scheduler", metavar="ADDRESS", help="Send the fits to this Dask cluster."),
)
blending = together(
    running,
    _running(
        "--time-limit",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="For the whole run; the best finished result is kept.",
    ),
    output,
    _output(
        "--save-oof",
        metavar="NAME",
        help="Save the blend as one more model: oof/oof_NAME.csv and submissions/test_NAME.csv.",
    ),
    _output("--overwrite", is_flag=True, help="Let --save-oof replace an earlier pair of that name."),
    report,
    as_json,
)
weights = _method(
    "--weights",
    multiple=True,
    callback=_parsed_weights,
    metavar="3,2,2",
    help="Fixed weights, in the files' order or as name=weight. A test-only file joins as name=0.3.",
)
_negative = _method("--negative", **_flag, help="Allow negative weights (weights, hill, optuna).")
_power = _method(
    "--power", type=float, metavar="P", help="The exponent of the power mean. Default: 2, or searched."
)
method = together(
    _method(
        "--method",
        default="auto",
        metavar="NAME",
        shell_complete=lambda ctx, param, typed: [m for m in METHODS if m.startswith(typed)],
        help=f"{', '.join(METHODS)}.",
    ),
    weights,
    _power,
    _method("--ties", metavar="random|first", help="How a vote breaks ties. Default: random, under --seed."),
    _method("--reject", metavar="LABEL", help="What a row without a majority gets."),
    _method("--fallback", metavar="MODEL", help="Or the model whose label it gets."),
    _method("--rounds", type=int, metavar="N", help="Steps of greedy or hill. Default: 50."),
    _method(
        "--bags", type=int, metavar="N", help="Repeats of greedy, each on half of the models. Default: 1."
    ),
    _negative,
)
searching = together(
    _search(
        "--trials", type=int, metavar="N", help="The study's size, stored trials included. Default: 200."
    ),
    _search("--sampler", metavar="NAME", help="local (default), tpe, cmaes, random or another of Optuna's."),
    _search("--subset", **_flag, help="Search which models to use, refitting a linear stack on each subset."),
    _search("--max-models", type=int, metavar="N", help="Use at most this many models."),
    _search(
        "--fuser", metavar="NAME", help="Search weights under this fuser, or 'any' to search the fuser too."
    ),
    _search(
        "--objective",
        metavar="pooled|folds",
        help="Score all OOF rows at once (default), or average the folds.",
    ),
    _search(
        "--storage", metavar="FILE|URL", help="A journal file or database, to resume or share the study."
    ),
    _search("--study", metavar="NAME", help="The study's name in the storage. Default: kblend."),
    _search("--keep-search", **_flag, help="Submit the best trial even if held-out rows prefer the start."),
    weights,
    _power,
    _negative,
)
stacking = together(
    _stack("--meta", metavar="NAME", help="ridge (default), lasso, nonnegative, gated, kernel, gbdt or et."),
    _stack(
        "--inputs",
        metavar="raw|logodds|rank",
        help="What the meta-model sees. Default: log-odds of probabilities.",
    ),
    _stack(
        "--no-residual",
        "residual",
        flag_value=False,
        default=None,
        type=bool,
        help="Trees predict the labels, not the linear stack's residual.",
    ),
    weights,
)
