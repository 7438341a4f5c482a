"""Plots of the predictions themselves, binned or sampled so that their size does not grow with the rows."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes

from kblend.blend import Blend
from kblend.errors import KblendError
from kblend.report.chart import BLUE, GREY, ORANGE, Chart
from kblend.report.chart_data import Result, by_score, leading
from kblend.summary import NOISE_ERRORS
from kblend.task import Array

_PANELS = 6
_ACROSS = 3
_MOST_DOTS = 2000
_MOST_VALUES = 1_000_000


def distributions(chart: Chart, result: Result) -> None:
    pool = result.pool
    assert pool is not None
    shown: list[tuple[str, Array | None, Array | None, bool]] = []
    if isinstance(result, Blend) and not result.recipe.public:  # else its two sides are different blends
        test = None
        with suppress(KblendError):  # the OOF side is still worth seeing when the blend cannot be applied
            test = result.apply().scores
        oof = None if result.evidence is None else result.evidence.scores
        if oof is not None or test is not None:
            shown.append(("the blend", oof, test, result.recipe.writes.kind == "multiclass"))
    for model in leading([m for m in by_score(result) if m.name in pool.names], _PANELS - len(shown)):
        at = pool.names.index(model.name)
        oof, test = (None if side is None else side[at] for side in (pool.oof, pool.test))
        shown.append((model.name, oof, test, pool.task.kind == "multiclass"))
    panels = _grid(chart, [name for name, *_ in shown], 1.6)
    for axes, (_, oof, test, classes) in zip(panels, shown, strict=True):
        sides = {"OOF": oof, "test": test}
        _histograms(axes, {k: v.max(1) if classes else v[:, 0] for k, v in sides.items() if v is not None})
    what = (
        "prediction" if len(pool.task.targets) == 1 else f"prediction of {chart.label(pool.task.targets[0])}"
    )
    chart.supxlabel("probability of the likeliest class" if pool.task.kind == "multiclass" else what, size=9)
    chart.key(panels[-1])


def probabilities(blend: Blend) -> Array | None:
    """The held-out probabilities, if that is what the blend gives."""
    evidence = blend.evidence
    if evidence is None or evidence.problem.numeric or blend.summary.method == "rank":
        return None
    values = evidence.submitted if evidence.problem.metric.takes == "probabilities" else evidence.scores
    return values if values.min() >= 0 and values.max() <= 1 + 1e-9 else None


def calibration(chart: Chart, blend: Blend) -> None:
    values = probabilities(blend)
    assert blend.evidence is not None and values is not None
    problem = blend.evidence.problem
    rows, classes = problem.scored(), problem.scorer.multiclass
    happened = problem.task.as_columns(rows.truth)
    weights = np.ones(len(values)) if rows.weights is None else rows.weights
    step = -(-values.size // _MOST_VALUES)
    said, happened = values[::step].ravel(), happened[::step].ravel()
    # Equal widths suit confident models, and the quantiles add detail where a rare class crowds the values.
    edges = np.linspace(0, 1, 11)[1:-1]
    if not classes and np.median(said) < 0.05:
        edges = np.union1d(edges, np.quantile(said, [0.5, 0.8, 0.95]))
    bins = np.searchsorted(edges, said)
    centres, rates, counts = _bin_means(bins, said, happened, np.repeat(weights[::step], values.shape[1]))
    # The noise that a calibrated blend would show, which is not zero in a bin of one outcome.
    reach = NOISE_ERRORS * np.sqrt((centres * (1 - centres)).clip(0) / counts)
    (axes,) = chart.panels(3.2)
    band = np.clip([centres - reach, centres + reach], 0, 1)
    axes.fill_between(centres, *band, color=GREY, alpha=0.25, linewidth=0, label="noise around a perfect fit")
    axes.plot(centres, centres, "--", color=GREY)
    axes.plot(centres, rates, "o-", color=BLUE, markersize=4, label="blend, held out")
    pooled = ", all classes together" if classes else ", all targets together" if values.shape[1] > 1 else ""
    axes.set(xlabel=f"predicted probability{pooled}", ylabel="share that came true")
    chart.key(axes)


def residuals(chart: Chart, blend: Blend) -> None:
    assert blend.evidence is not None
    problem = blend.evidence.problem
    rows, targets = problem.scored(), problem.task.targets
    said = blend.evidence.submitted if blend.recipe.form == "numbers" else blend.evidence.scores
    errors = rows.of(problem.y) - said
    weights = np.ones(len(said)) if rows.weights is None else rows.weights
    panels = _grid(chart, list(targets[:_PANELS]), 2) if len(targets) > 1 else chart.panels(3.2)
    dots = slice(None, None, -(-len(said) // _MOST_DOTS))
    for axes, own, error in zip(panels, said.T, errors.T, strict=False):
        axes.plot(own[dots], error[dots], ".", color=BLUE, alpha=0.3, markersize=3, rasterized=True)
        count = np.clip(len(own) // 50, 2, 20)
        bins = np.searchsorted(np.quantile(own, np.arange(1, count) / count), own)
        axes.axhline(0, color=GREY, linestyle="--")
        axes.plot(*_bin_means(bins, own, error, weights)[:2], ".-", color=ORANGE, label="mean residual")
    more = f", first {_PANELS} of {len(targets):,} targets" if len(targets) > _PANELS else ""
    chart.supxlabel(f"held-out prediction{more}", size=9)
    chart.supylabel("label minus prediction", size=9)
    chart.key(panels[0])


def _grid(chart: Chart, titles: list[str], height: float) -> list[Axes]:
    rows = -(-len(titles) // _ACROSS)
    panels = chart.panels(0.6 + height * rows, rows, 2 if len(titles) == 4 else min(len(titles), _ACROSS))
    for axes in panels[len(titles) :]:
        axes.remove()
    for axes, title in zip(panels, chart.labels(titles), strict=False):
        axes.set_title(title)
    return panels[: len(titles)]


def _histograms(axes: Axes, sides: dict[str, Array]) -> None:
    samples = {
        side: values[:: -(-len(values) // _MOST_VALUES)].astype(float) for side, values in sides.items()
    }
    ends = np.array([np.quantile(values, [0.001, 0.999]) for values in samples.values()])
    low, high = ends.min(), ends.max()
    room = 0 if high - low > 1e-9 * abs(high) else 0.5 * (abs(high) or 1)
    count = int(np.clip(np.sqrt(min(map(len, samples.values()))), 10, 40))
    edges = np.linspace(low - room, high + room, count + 1)
    for side, values in samples.items():
        shares = np.histogram(values.clip(low, high), edges)[0] / len(values)
        look = {"fill": True, "color": BLUE, "alpha": 0.35} if side == "OOF" else {"color": ORANGE, "lw": 1.2}
        axes.stairs(shares, edges, label=side, **look)  # type: ignore[arg-type]
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _bin_means(bins: Array, x: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """For each bin that is not empty: the mean x, the mean y, and the effective number of rows."""
    totals = np.bincount(bins, weights)
    xs, ys, squares = (np.bincount(bins, weights * values)[totals > 0] for values in (x, y, weights))
    totals = totals[totals > 0]
    return xs / totals, ys / totals, totals**2 / squares
