"""Start-up, and every method, metric and command at three sizes."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kblend
from benchmarks.data import Data, generate
from benchmarks.timing import command, header, python, row, timed
from kblend.methods import METHODS
from kblend.methods.stacking import METAS
from kblend.metrics import METRICS

SIZES = 1000, 50_000, 750_000
MODELS = 10


def startup(scale: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        generate("binary", 3000, 3).write(Path(scratch))
        runs = {
            "`import polars, numpy`": ("-c", "import polars, numpy"),
            "`import kblend`": ("-c", "import kblend"),
            "`kblend --help`": ("-m", "kblend", "--help"),
            "fusing three files of 1,000 rows": (
                "-m",
                "kblend",
                "combine",
                "submissions/*.csv",
                "--method",
                "rank",
            ),
        }
        seconds = {
            title: min(python(*run, folder=Path(scratch))[0] for _ in range(9)) for title, run in runs.items()
        }
    header("best of 9", "seconds", "ratio to the first")
    for title, own in seconds.items():
        row([title, own, own / next(iter(seconds.values()))])


def every_path(scale: float) -> None:
    sizes = [max(300, round(rows * scale)) for rows in SIZES]
    kblend.combine(generate("binary", 300, 3).pool(), method="optuna", trials=2)  # imports
    seconds: dict[str, list[float]] = {}
    for rows in sizes:
        for title, work in _api(rows):
            seconds.setdefault(f"API {title}", []).append(timed(work)[0])
        for title, own in _commands(rows):
            seconds.setdefault(f"CLI {title}", []).append(own)
    header(f"seconds, {MODELS} models", *(f"{rows:,} rows" for rows in sizes))
    for title, each in seconds.items():
        row([title, *each])


def _predicted(pool: kblend.Pool, metric: str | None, method: str = "auto", **options: Any) -> None:
    kblend.combine(pool, metric, method, **options).predict()


def _api(rows: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    binary, numbers, graded = (
        generate(kind, rows, MODELS).pool() for kind in ("binary", "regression", "graded")
    )
    classes = generate("multiclass", rows, MODELS, 5).pool()
    for method in METHODS:
        options = {"fallback": "m000"} if method == "majority" else {}
        yield f"auc, {method}", partial(_predicted, binary, "auc", method, **options)
    for meta in METAS[1:]:
        yield f"auc, stack {meta}", partial(_predicted, binary, "auc", "stack", meta=meta)
    for name, metric in METRICS.items():
        pool = {"numbers": numbers, "grades": graded}.get(metric.takes, binary)
        yield name, partial(_predicted, pool, name)
    yield "pinball@0.9", partial(_predicted, numbers, "pinball@0.9")
    for name in "logloss", "f1_macro", "map@3":
        yield f"{name}, 5 classes", partial(_predicted, classes, name)
    yield "rmse, 30 targets", partial(_predicted, generate("regression", rows, MODELS, 30).pool(), "rmse")
    yield "inspect", partial(kblend.inspect, binary)
    yield "inspect, ablation", partial(kblend.inspect, binary, ablation=True)


def _commands(rows: int) -> Iterator[tuple[str, float]]:
    data = generate("binary", rows, MODELS)
    words = {name: np.where(values > 0.3, "yes", "no") for name, values in data.oof.items()}
    folders: dict[str, tuple[Data, dict[str, bool], list[str]]] = {
        "": (
            data,
            {},
            [
                "combine oof/*.csv",
                "apply submission.blend.json submissions/*.csv",
                "combine oof/*.csv --report r.html",
                "search oof/*.csv",
                "stack oof/*.csv",
                "inspect oof/*.csv",
                "combine submissions/*.csv --method rank",
            ],
        ),
        ", shuffled text ids": (data, {"text_ids": True, "shuffled": True}, ["combine oof/*.csv"]),
        ", text votes": (Data(words, words, data.y, data.y), {}, ["combine submissions/*.csv"]),
    }
    for suffix, (own, form, lines) in folders.items():
        with tempfile.TemporaryDirectory() as scratch:
            own.write(Path(scratch), **form)
            for line in lines:
                yield f"`{line}`{suffix}", command(Path(scratch), line)[0]
