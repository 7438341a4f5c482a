"""Plots of the models: their scores, weights and likeness."""

import numpy as np
from matplotlib.axes import Axes

from kblend.blend import Blend
from kblend.inspection import Inspection
from kblend.report.chart import BLUE, GREY, INK, MOST_ROWS, ORANGE, Chart
from kblend.report.chart_data import Result, by_score, correlation, facts, is_used, leading
from kblend.report.formats import figure
from kblend.task import Array

_MOST_NAMED = 40
_MOST_WRITTEN = 10


def score_label(chart: Chart, result: Result) -> str:
    better = "higher" if facts(result).higher_is_better else "lower"
    return f"{chart.label(facts(result).metric)} ({better} is better)"


def weights(chart: Chart, blend: Blend) -> None:
    models = leading(by_score(blend), MOST_ROWS)
    scored = models[0].score is not None
    panels = chart.named_rows([model.name for model in models], len(blend.summary.models), 1 + scored)
    rows, values = range(len(models)), np.array([model.weight for model in models])
    bars = panels[-1].barh(rows, values, 0.65, color=[ORANGE if value < 0 else BLUE for value in values])
    panels[-1].bar_label(bars, [figure(value, 3) for value in values], padding=3, fontsize=8)
    panels[-1].axvline(0, color=GREY, linewidth=0.8)
    low, high = min(values.min(), 0), max(values.max(), 0)
    room = 0.35 * (high - low) or 1
    panels[-1].set(xlabel=blend.summary.weight_kind, xlim=(low - room * (low < -5e-4), high + room))
    if scored:
        panels[0].plot(np.array([model.score for model in models], float), rows, "o", color=BLUE)
        panels[0].set_xlabel(score_label(chart, blend))
        _mark_blend(chart, panels[0], blend)


def scores(chart: Chart, result: Result) -> None:
    models = [model for model in by_score(result) if model.score is not None]
    values = np.array([model.score for model in models])
    if len(models) > MOST_ROWS:
        (axes,) = chart.panels(3.4)
        places, used = np.arange(1, len(models) + 1), np.array([is_used(m) for m in models])
        for chosen, colour, name in (
            (~used, GREY if used.any() else BLUE, "no weight"),
            (used, BLUE, "used"),
        ):
            if chosen.any():
                axes.plot(values[chosen], places[chosen], ".", color=colour, label=name)
        axes.set(ylabel="models, best first", ylim=(len(models) * 1.03, -0.03 * len(models)))
    else:
        (axes,) = chart.named_rows([model.name for model in models])
        axes.plot(values, range(len(models)), "o", color=BLUE, zorder=3, label="all rows")
        if isinstance(result, Inspection):
            folds = np.array([result.fold_scores[model.name] for model in models], float)
            rows = np.repeat(np.arange(len(models)), folds.shape[1])
            axes.plot(folds.ravel(), rows, "|", color=GREY, markeredgewidth=1.5, label="one fold")
            chart.key(axes)
    axes.set_xlabel(score_label(chart, result))
    if isinstance(result, Blend):
        _mark_blend(chart, axes, result)


def predictions_alike(chart: Chart, result: Result) -> None:
    assert result.pool is not None
    agreement = result.pool.task.kind in ("labels", "lists")
    what = "agreement" if agreement else "correlation"
    _clustered_map(chart, result.pool.names, correlation(result), f"{what} of predictions")


def errors_alike(chart: Chart, inspection: Inspection) -> None:
    assert inspection.error_correlation is not None
    _clustered_map(chart, inspection.names, inspection.error_correlation, "correlation of errors")


def _mark_blend(chart: Chart, axes: Axes, blend: Blend) -> None:
    if blend.cv_score is not None:
        axes.axvline(blend.cv_score, color=ORANGE, linestyle="--", label="blend, held out")
        chart.key(axes)


def _clustered_map(chart: Chart, names: tuple[str, ...], matrix: Array, what: str) -> None:
    count, order = len(names), _cluster_order(matrix)
    matrix = matrix[np.ix_(order, order)]
    pairs = matrix[np.triu_indices(count, 1)]
    # Models mostly correlate above 0.9, so the colours start at the lowest value, less a few strays.
    low = min(np.quantile(pairs, 0.02 if count > _MOST_WRITTEN else 0), 1 - 1e-4)
    (axes,) = chart.panels(min(2.2 + 0.25 * count, 5.6))
    shown = np.where(np.eye(count), np.nan, matrix)
    image = axes.imshow(shown, cmap="Blues", vmin=low, vmax=1, aspect="auto", interpolation="none")
    chart.colorbar(image, label=what, aspect=30, extend="min" if low > pairs.min() else "neither")
    named = np.arange(0, count, -(-count // _MOST_NAMED))
    labels = chart.labels([names[at] for at in order[named]])
    size = 9 if count <= 15 else 7
    axes.set_yticks(named, labels, fontsize=size)
    if count * (max(map(len, labels)) + 1) <= 55:
        axes.set_xticks(named, labels, fontsize=size)
    elif count <= _MOST_NAMED:
        axes.set_xticks(named, labels, fontsize=size, rotation=40 if count <= 15 else 90)
        for label in axes.get_xticklabels():
            label.set(ha="right", va="center", rotation_mode="anchor")
    else:
        axes.set(xticks=[], xlabel=f"{count:,} models in the order of the rows, {len(named)} of them named")
    axes.grid(False)
    axes.set_facecolor("#eceef1")
    if count <= _MOST_WRITTEN:
        for row, column in np.argwhere(~np.eye(count, dtype=bool)):
            colour = "white" if matrix[row, column] > low + 0.6 * (1 - low) else INK
            text = figure(matrix[row, column], 4 if low > 0.99 and count < 8 else 3)
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7.5)


def _cluster_order(matrix: Array) -> Array:
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = (1 - matrix[np.triu_indices(len(matrix), 1)]).clip(0)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))
