"""Plots of what was gained: by candidate, fold, number of models and trial."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kblend.blend import Blend
from kblend.inspection import Inspection
from kblend.report.chart import BLUE, GREY, MOST_ROWS, ORANGE, Chart
from kblend.report.chart_data import Result, by_loss, sizes
from kblend.report.chart_models import score_label
from kblend.report.frames import numbers
from kblend.summary import NOISE_ERRORS
from kblend.task import Array

_MOST_DOTS = 300  # more are drawn as one picture, to keep the page small


def candidates(chart: Chart, blend: Blend) -> None:
    summary = blend.summary
    rows = [row for row in summary.candidates if row.method != "best"]
    names = [f"{row.method} ({row.share:.0%})" if row.share and len(rows) > 1 else row.method for row in rows]
    gains = [(row.gain, row.error) for row in rows]
    colours = [BLUE if row.share else GREY for row in rows]
    if len(rows) > 1:
        names, gains = [*names, "the blend"], [*gains, (summary.gain, summary.gain_error)]
        colours.append(ORANGE)
    (axes,) = chart.named_rows(names)
    _intervals(axes, np.array(gains, float), colours)
    axes.set_xlabel(_gain_label(chart, blend))


def folds(chart: Chart, blend: Blend) -> None:
    gains = np.array(blend.summary.fold_gains, float)
    (axes,) = chart.named_rows([f"fold {fold}" for fold in range(len(gains))])
    axes.barh(range(len(gains)), np.nan_to_num(gains), 0.65, color=[BLUE if g > 0 else ORANGE for g in gains])
    for fold in np.flatnonzero(np.isnan(gains)).tolist():
        axes.text(0, fold, " undefined", va="center", color=GREY)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_xlabel(_gain_label(chart, blend))


def ablation(chart: Chart, inspection: Inspection) -> None:
    without = by_loss(inspection)
    names = list(without)[:MOST_ROWS]
    losses = np.array([(without[name].loss, without[name].error) for name in names], float)
    (axes,) = chart.named_rows(names, len(without))
    _intervals(axes, losses, [BLUE if loss > NOISE_ERRORS * error else GREY for loss, error in losses])
    axes.set_xlabel(f"{chart.label(inspection.metric)} lost without the model")


def by_size(chart: Chart, result: Result) -> None:
    found = sizes(result)
    counts = [len(variant.models) for variant in found.by_size]
    scores, errors = numbers(found.by_size, "cv_score", "error").values()
    (axes,) = chart.panels(3)
    axes.errorbar(counts, scores, np.nan_to_num(errors), fmt="o-", color=BLUE, ecolor=GREY, markersize=4)
    if found.cv_score is not None:
        axes.axhline(found.cv_score, color=GREY, linestyle="--", label="all models")
    enough = counts.index(len(found.smallest.models))
    axes.plot(counts[enough], scores[enough], "o", color=ORANGE, zorder=3, label=f"enough: {counts[enough]}")
    if counts[-1] > 20:
        axes.set_xscale("log")
        axes.minorticks_off()
        counts = [count for count in counts if count not in (4, 6, 7, 8, 9)]
    axes.set_xticks(counts, map(str, counts))
    axes.set(xlabel="models used", ylabel=score_label(chart, result))
    chart.key(axes)


def finished_trials(blend: Blend) -> list[Any]:
    trials = [] if blend.study is None else blend.study.get_trials(deepcopy=False)
    return [trial for trial in trials if trial.state.name == "COMPLETE"]


def search(chart: Chart, blend: Blend) -> None:
    trials, scores = numbers(finished_trials(blend), "number", "value").values()
    best = (np.maximum if blend.summary.higher_is_better else np.minimum).accumulate(scores)
    (axes,) = chart.panels(3)
    axes.plot(trials, scores, ".", color=GREY, rasterized=len(trials) > _MOST_DOTS, label="trial")
    axes.step(trials, best, where="post", color=BLUE, label="best so far")
    # A few wild trials would flatten the rest.
    reach = 4 * np.quantile(np.abs(scores - best[-1]), 0.75)
    hidden = np.abs(scores - best[-1]) > reach if reach else np.zeros(len(scores), bool)
    if hidden.any():
        low, high = scores[~hidden].min(), scores[~hidden].max()
        room = 0.05 * (high - low or reach)
        axes.set_ylim(low - room, high + room)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    note = f" ({hidden.sum():,} poor ones are off the scale)" if hidden.any() else ""
    axes.set(xlabel=f"trial{note}", ylabel=score_label(chart, blend))
    chart.key(axes)


def _gain_label(chart: Chart, blend: Blend) -> str:
    return f"gain in {chart.label(blend.summary.metric)} over {chart.label(blend.summary.best_model)}"


def _intervals(axes: Axes, estimates: Array, colours: list[str]) -> None:
    """A dot for each (value, standard error), with a bar that crosses zero if it is within noise."""
    values, reach = estimates[:, 0], NOISE_ERRORS * np.nan_to_num(estimates[:, 1])
    known = np.flatnonzero(np.isfinite(values))
    shades = [colours[at] for at in known]
    axes.hlines(known, (values - reach)[known], (values + reach)[known], colors=shades)
    axes.scatter(values[known], known, color=shades, zorder=3)
    axes.axvline(0, color=GREY, linestyle="--")
