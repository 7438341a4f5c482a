"""A result as a web page that opens offline, or as the output of a notebook cell."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kblend import __version__
from kblend.atomic import replacing
from kblend.blend import Blend
from kblend.inspection import Inspection
from kblend.pool import Pool, messages
from kblend.report import page_parts as parts
from kblend.report.chart_data import Result, facts
from kblend.report.formats import decimals
from kblend.report.frames import Columns, tables
from kblend.report.page_markup import Markup, image, join, tag

if TYPE_CHECKING:
    from kblend.training.result import Trained

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
    '<link rel="icon" href="data:,">'
)
_PAGE_ROWS, _CELL_ROWS = 20, 10
_SOURCES = ("oof", "test")


def write_report(result: Result, path: Path) -> Path:
    about, headline = facts(result), parts.headline(result)
    findings = parts.findings(about.warnings, about.notes)
    body = [
        tag("header", tag("small", "kblend report"), tag("h1", headline), parts.answer(result)),
        _section("Findings", findings) if findings else "",
        tag("div", *_figures(result), class_="plots"),
        *_tables(result),
        tag("footer", f"Made by kblend {__version__}."),
    ]
    head = tag("head", _HEAD, tag("title", f"kblend: {headline}"), _style("page.css", "page_report.css"))
    page = tag("html", head, tag("body", *body, class_="kblend"), lang="en")
    with replacing(path) as scratch:
        scratch.write_bytes(f"<!doctype html>\n{page}\n".encode())
    return path


def notebook_html(result: "Result | Pool | Trained") -> str:
    """It fits nothing, so that showing a result is quick at any size."""
    if isinstance(result, Blend | Inspection):
        content = _result_cell(result)
    else:
        content = _pool_cell(result) if isinstance(result, Pool) else _trained_cell(result)
    # The last two classes stop MathJax from typesetting what lies between two $ signs.
    return str(tag("div", _style("page.css"), *content, class_="kblend tex2jax_ignore mathjax_ignore"))


def _figures(result: Result) -> list[Markup]:
    from kblend.report.chart import MOST_ROWS
    from kblend.report.plots import PLOTS, available

    kinds = available(result)
    if "weights" in kinds and len(facts(result).models) <= MOST_ROWS:
        kinds = [kind for kind in kinds if kind != "scores"]  # the weights' plot holds every score
    return [
        tag(
            "figure",
            tag("h2", PLOTS[kind].title),
            tag("figcaption", PLOTS[kind].reading),
            _plot(result, kind),
        )
        for kind in kinds
    ]


def _plot(result: Result, kind: str) -> Markup:
    from kblend.report.plots import PLOTS, svg

    return image(svg(result, kind), PLOTS[kind].title)


def _tables(result: Result) -> list[Markup]:
    titles = {
        "models": "Models",
        "candidates": "Candidates' scores",
        "folds": "Scores by fold" if isinstance(result, Inspection) else None,
        "ablation": "The blend without each model",
        "sizes": "The most useful models",
    }
    offered = tables(result)
    sections = [
        _section(title, parts.result_table(result, kind, most=_PAGE_ROWS))
        for kind, title in titles.items()
        if title and kind in offered
    ]
    return [*sections, _section("What was read", parts.findings((), facts(result).understood))]


def _result_cell(result: Result) -> list[str]:
    from kblend.report.plots import available

    about, kinds = facts(result), available(result)
    wanted = ("weights", "candidates") if isinstance(result, Blend) else ("ablation", "correlation")
    return [
        tag("h4", parts.headline(result)),
        parts.answer(result),
        parts.findings(about.warnings, about.notes),
        parts.result_table(result, "models", _SOURCES, _CELL_ROWS),
        *(_plot(result, kind) for kind in wanted if kind in kinds),
    ]


def _pool_cell(pool: Pool) -> list[str]:
    columns: Columns = {
        "model": [model.name for model in pool.models],
        "OOF from": [model.oof_source for model in pool.models],
        "test from": [model.test_source for model in pool.models],
        "left out": [model.left_out for model in pool.models],
    }
    warnings, notes = messages(pool.findings, "warning"), messages(pool.findings, "note")
    return [
        tag("h4", repr(pool).strip("<>")),
        parts.findings(warnings, [*pool.understood, *notes]),
        parts.table(columns, 0, {}, _CELL_ROWS),
    ]


def _trained_cell(trained: "Trained") -> list[str]:
    names = [*trained.scores, *trained.kept, *trained.failed]
    notes = dict.fromkeys(trained.kept, "kept from an earlier run") | trained.failed
    columns: Columns = {
        "model": [*names],
        "score": np.array([trained.scores.get(name) for name in names], float),
        "seconds": np.array([round(trained.seconds.get(name, 0)) for name in names]),
        "note": [notes.get(name) for name in names],
    }
    places = decimals(score for score in trained.scores.values() if np.isfinite(score))
    return [
        parts.findings(trained.warnings, trained.understood),
        parts.table(columns, places, {"score": f"OOF {trained.metric}"}),
        tag("p", trained.next_step),
    ]


def _section(title: str, content: Markup) -> Markup:
    return tag("section", tag("h2", title), content)


def _style(*names: str) -> Markup:
    return tag("style", join(Markup((files("kblend.report") / name).read_text("utf-8")) for name in names))
