"""The answer, the findings and the tables, for the report and the notebook alike."""

from collections.abc import Sequence

import numpy as np

from kblend.blend import Blend
from kblend.errors import some
from kblend.inspection import Inspection
from kblend.report.chart_data import Result, by_score, facts
from kblend.report.formats import blend_line, decimals, figure, metric_line, task_line
from kblend.report.frames import Columns, tables
from kblend.report.page_markup import Markup, join, tag
from kblend.summary import Summary
from kblend.task import Array

_MOST_FINDINGS = 6
_BRIEF = 60


def headline(result: Result) -> str:
    if isinstance(result, Blend):
        return _advice(result.summary)
    best, count = by_score(result)[0], len(result.models)
    if best.score is None:
        return f"{counted(count, 'model')}, not scored"
    return f"{best.name} is the best of {count:,} models" if count > 1 else f"One model: {best.name}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def answer(result: Result) -> Markup:
    """The verdict, the main figures, and what they are figures of."""
    about = facts(result)
    lines = {"Task": task_line(about)} | ({"Metric": metric_line(about)} if about.rows else {})
    if isinstance(about, Inspection):
        return join([*_enough(about), definitions(lines)])
    # Under a metric of labels, the rival gets a tuned rule, and so beats its own row of the models' table.
    places, plain = _places(result), next((m.score for m in about.models if m.name == about.best_model), None)
    tuned = "" if figure(plain, places) == figure(about.best_score, places) else ", with a tuned decision"
    scores = {
        "cv_score, on held-out rows": about.cv_score,
        f"{about.best_model} alone{tuned}": about.best_score,
        "fit_score, on the fitted rows": about.fit_score,
    }
    cards = [tag("div", tag("b", figure(score, places)), tag("span", name)) for name, score in scores.items()]
    return join(
        [
            tag("p", about.verdict, class_="verdict"),
            tag("div", *cards, class_="cards") if about.rows else "",
            definitions({"Blend": blend_line(about)} | lines),
        ]
    )


def definitions(lines: dict[str, str]) -> Markup:
    return tag("dl", *(join([tag("dt", term), tag("dd", text)]) for term, text in lines.items()))


def findings(warnings: Sequence[str], notes: Sequence[str]) -> Markup:
    """Every warning is in view. Notes are folded away when there are many."""
    items = [tag("li", tag("b", "Warning "), text, class_="warning") for text in warnings]
    items += [tag("li", text) for text in notes]
    shown = max(len(warnings), _MOST_FINDINGS)
    listed = tag("ul", *items[:shown], class_="findings") if items else Markup()
    if not items[shown:]:
        return listed
    rest = tag("ul", *items[shown:], class_="findings")
    return join([listed, folded(counted(len(items) - shown, "more note"), rest)])


def folded(title: str, *content: str) -> Markup:
    return tag("details", tag("summary", title), *content)


def result_table(result: Result, kind: str, drop: Sequence[str] = (), most: int | None = None) -> Markup:
    columns = {name: values for name, values in tables(result)[kind]().items() if name not in drop}
    about = facts(result)
    titles = {"score": about.metric or "score", "error": "std error", "oof": "OOF from", "test": "test from"}
    if isinstance(about, Summary):
        titles["weight"] = about.weight_kind
    return table(columns, _places(result), titles, most)


def table(columns: Columns, places: int, titles: dict[str, str], most: int | None = None) -> Markup:
    """Empty columns are left out, and rows after the first `most` are folded away."""
    cells = {name: _cells(name, values, places) for name, values in columns.items()}
    cells = {name: texts for name, texts in cells.items() if set(texts) - {"", "-"}}
    kinds = ["text" if isinstance(columns[name], list) else "" for name in cells]

    def row(cell: str, texts: Sequence[str]) -> Markup:
        return tag("tr", *(tag(cell, text, class_=kind) for text, kind in zip(texts, kinds, strict=True)))

    def whole(rows: Sequence[Sequence[str]]) -> Markup:
        head = tag("thead", row("th", [titles.get(name, name) for name in cells]))
        body = tag("tbody", *(row("td", texts) for texts in rows))
        return tag("div", tag("table", head, body), class_="scroll")

    rows = list(zip(*cells.values(), strict=True))
    if most is None or len(rows) <= most + 2:
        return whole(rows)
    return join([whole(rows[:most]), folded(counted(len(rows) - most, "more row"), whole(rows[most:]))])


def _cells(name: str, values: Array | list[str | None], places: int) -> list[str]:
    if isinstance(values, list):
        return [_brief(text or "") if name == "models" else text or "" for text in values]
    if name == "share":
        return [f"{value:.0%}" for value in values]
    places = 0 if values.dtype.kind == "i" else 4 if name.startswith("weight") else places
    return [figure(None if np.isnan(value) else value, places, name in ("gain", "loss")) for value in values]


def _brief(text: str) -> str:
    return text if len(text) <= 2 * _BRIEF else folded(f"{text[:_BRIEF]}…", text)


def _places(result: Result) -> int:
    own = [result.cv_score] if isinstance(result, Blend) else []
    return decimals([*own, *(model.score for model in facts(result).models)])


def _advice(summary: Summary) -> str:
    if summary.cv_score is None:
        return f"A blend of {counted(sum(bool(m.weight) for m in summary.models), 'model')}, not scored"
    if summary.method == "best" or len(summary.models) == 1:
        return f"Submit {max(summary.models, key=lambda model: model.weight).name} alone"
    gain, clear = summary.gain or 0, summary.beyond_noise
    if gain > 0:
        return "Submit the blend" if clear else "Submit the blend, though its lead may be noise"
    if clear:
        return f"Submit {summary.best_model} alone, not this blend"
    return f"This blend does no better than {summary.best_model} alone"


def _enough(inspection: Inspection) -> list[Markup]:
    if inspection.ablation is None:
        return []
    models = inspection.ablation.smallest.models
    text = f"The smallest set within one standard error of the linear blend of all: {some(models, 30)}."
    return [tag("p", text, class_="verdict")]
