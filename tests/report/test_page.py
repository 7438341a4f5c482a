import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

import kblend
from kblend.report.chart_data import facts
from kblend.report.html import notebook_html
from kblend.report.page_parts import answer, findings, headline

OUR_TAGS = {
    "html", "head", "meta", "link", "title", "style", "body", "header", "small", "h1", "h2", "h4", "p", "div",
    "b", "span", "dl", "dt", "dd", "section", "ul", "li", "details", "summary", "figure", "figcaption", "img",
    "table", "thead", "tbody", "tr", "th", "td", "footer",
}  # fmt: skip


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def plots(self):
        encoded = (link.split(",")[1] for link in self.links if link.startswith("data:image/svg"))
        return [base64.b64decode(text).decode() for text in encoded]


def words(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_every_result_has_a_whole_page(case, result, page):
    html = page(case).read_text("utf-8")
    parsed, about = Page(html), facts(result(case))
    assert {model.name for model in about.models} <= set(parsed.texts)
    assert {*about.warnings, *about.notes, *about.understood} <= set(parsed.texts)
    assert parsed.tags <= OUR_TAGS
    assert parsed.plots and all(words(plot) for plot in parsed.plots)
    assert all(link.startswith("data:") for link in parsed.links)
    assert not any(re.search(r'href="(?!#|data:)|url\((?!#)|@import', text) for text in [html, *parsed.plots])
    assert not {"nan", "None", "inf"} & {text for plot in parsed.plots for text in words(plot)}
    assert not {"nan", "None", "inf"} & set(parsed.texts)
    assert len(html) < (800_000 if case == "many" else 300_000)


def test_the_answer_comes_first_and_then_the_findings(result, page):
    blend, html = result("left out"), page("left out").read_text("utf-8")
    marks = ["<h1>Submit the blend", blend.summary.verdict, f"{blend.cv_score:.5f}", "<h2>Findings", "<img"]
    places = [html.index(mark) for mark in marks]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("gain", "error", "expected"),
    [
        (0.03, 0.01, "Submit the blend"),
        (0.01, 0.01, "Submit the blend, though its lead may be noise"),
        (0.03, None, "Submit the blend, though its lead may be noise"),
        (-0.01, 0.01, "This blend does no better than b alone"),
        (-0.03, 0.01, "Submit b alone, not this blend"),
    ],
)
def test_the_advice_follows_the_gain(result, gain, error, expected):
    blend = result("binary")
    summary = replace(blend.summary, gain=gain, gain_error=error, best_model="b")
    assert headline(kblend.Blend(blend.recipe, summary)) == expected


def test_a_rival_with_a_tuned_rule_is_called_so(result):
    blend = result("binary")
    tuned = kblend.Blend(blend.recipe, replace(blend.summary, best_score=0.99))
    assert "alone, with a tuned decision" in answer(tuned)
    assert "tuned" not in answer(blend)


def test_undefined_scores_leave_a_page(result, tmp_path):
    blend = result("binary")
    blank = dict.fromkeys(["cv_score", "gain", "error"])
    summary = replace(
        blend.summary,
        **dict.fromkeys(["cv_score", "fit_score", "best_score", "gain", "gain_error"]),
        models=tuple(replace(model, score=None) for model in blend.summary.models),
        candidates=tuple(replace(row, **blank) for row in blend.summary.candidates),
        fold_gains=(None,) * 5,
    )
    parsed = Page(kblend.Blend(blend.recipe, summary).report(tmp_path / "r.html").read_text("utf-8"))
    assert "Nothing was scored." in parsed.texts
    assert len(parsed.plots) == 1


def test_a_loaded_blend_reports_what_was_saved(loaded, tmp_path):
    parsed = Page(loaded.report(tmp_path / "r.html").read_text("utf-8"))
    assert loaded.summary.verdict in parsed.texts
    assert len(parsed.plots) == 3


def test_names_stay_text_in_the_plots(page):
    drawn = words(Page(page("awkward").read_text("utf-8")).plots[0])
    assert {"<script>alert(1)</script>", "$\\frac{1$ & \"q\" 'r'", "模型一", "模型二"} <= set(drawn)


def test_the_same_inputs_give_the_same_bytes_under_any_style(pool_of, tmp_path):
    first = kblend.combine(pool_of("regression"), method="weights").report(tmp_path / "1.html")
    with matplotlib.rc_context({"font.size": 20, "savefig.bbox": "tight", "axes.facecolor": "black"}):
        second = kblend.combine(pool_of("regression"), method="weights").report(tmp_path / "2.html")
    assert first.read_bytes() == second.read_bytes()


def test_a_failed_report_keeps_the_earlier_one(result, tmp_path, monkeypatch):
    path = tmp_path / "r.html"
    path.write_text("earlier")
    monkeypatch.setattr("kblend.report.plots.svg", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        result("binary").report(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("r.html", "earlier")]


def test_the_page_stays_small_with_750_000_rows(pool_of, tmp_path):
    blend = kblend.combine(pool_of("regression", rows=750_000), method="mean", jobs=1)
    assert blend.report(tmp_path / "r.html").stat().st_size < 300_000


def test_no_warning_is_folded_away():
    shown, hidden = findings([f"w{at}" for at in range(9)], ["note"]).split("<details>")
    assert shown.count("Warning") == 9
    assert "note" in hidden


@pytest.mark.parametrize("case", ["awkward", "labels", "inspect", "inspect labels"])
def test_a_result_shows_as_a_table_and_a_plot_or_two(case, result):
    parsed = Page(result(case)._repr_html_())
    assert {model.name for model in facts(result(case)).models} <= set(parsed.texts)
    assert "table" in parsed.tags and parsed.tags <= OUR_TAGS - {"html", "body"}
    assert len(parsed.plots) in (1, 2)


def test_a_cell_styles_only_itself_and_keeps_the_theme_s_colours(result):
    style = re.search("<style>(.*)</style>", notebook_html(result("labels")), re.DOTALL)[1]
    rules = [line for line in style.splitlines() if "{" in line]
    assert all(part.strip().startswith(".kblend") for rule in rules for part in rule.split("{")[0].split(","))
    assert not re.search(r"[ ;{]color:(?! inherit)", style)


@pytest.mark.parametrize("case", ["awkward", "left out", "labels"])
def test_a_pool_shows_its_models_and_findings(case, result):
    pool = result(case).pool
    parsed = Page(notebook_html(pool))
    assert {*(m.name for m in pool.models), *(f.message for f in pool.findings)} <= set(parsed.texts)
    assert parsed.tags <= OUR_TAGS


def test_a_training_run_shows_each_model_s_fate():
    from kblend.training.result import Trained

    trained = Trained(pd.DataFrame(), (), np.zeros(1), "rmse", [], [], kept=["old"], failed={"bad": "<why>"})
    trained.scores["rf"], trained.seconds["rf"] = 0.25, 3.2
    assert {"OOF rmse", "rf", "0.25000", "3", "old", "bad", "<why>"} <= set(
        Page(notebook_html(trained)).texts
    )
