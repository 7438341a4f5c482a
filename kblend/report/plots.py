"""One record for each plot: what it shows, which results have it, and what draws it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib

from kblend.blend import Blend
from kblend.errors import KblendError, suggestion
from kblend.inspection import Inspection
from kblend.report import chart_gains, chart_models, chart_rows
from kblend.report.chart import Chart, styled
from kblend.report.chart_data import Result, facts, has_sizes
from kblend.summary import NOISE_ERRORS


@dataclass(frozen=True)
class Plot:
    title: str
    reading: str  # how to read it
    draw: Callable[[Chart, Any], None]
    of: type | tuple[type, ...] = (Blend, Inspection)
    when: Callable[[Any], object] = lambda result: True


_BARS = f"Bars reach {NOISE_ERRORS} standard errors each way: one that crosses zero is within noise."

PLOTS = {
    "weights": Plot(
        "Models in the blend",
        "What each model counts for. A weak one can help when it errs differently from the rest.",
        chart_models.weights,
        Blend,
    ),
    "scores": Plot(
        "Scores",
        "Each model's own score on the OOF rows.",
        chart_models.scores,
        when=lambda result: any(model.score is not None for model in facts(result).models),
    ),
    "candidates": Plot(
        "Candidates",
        f"Each method's held-out gain over the best single model, and its share of the blend. {_BARS}",
        chart_gains.candidates,
        Blend,
        lambda blend: any(row.method != "best" and row.gain is not None for row in blend.summary.candidates),
    ),
    "folds": Plot(
        "Gain by fold",
        "Right of zero, the blend beats the best single model. A real gain shows in most folds.",
        chart_gains.folds,
        Blend,
        lambda blend: any(blend.summary.fold_gains),
    ),
    "ablation": Plot(
        "Which models earn their place",
        f"What the held-out score of a linear blend loses without each model. {_BARS}",
        chart_gains.ablation,
        Inspection,
        lambda inspection: inspection.ablation and inspection.ablation.without,
    ),
    "sizes": Plot(
        "How many models it takes",
        "A linear blend of the most useful models, on held-out rows. It rescales even a single model. "
        "The first size within one standard error (the bars) of the blend of all is enough.",
        chart_gains.by_size,
        when=has_sizes,
    ),
    "correlation": Plot(
        "How alike the models are",
        "Similar models sit together. The darker a cell, the nearer its two models are to copies.",
        chart_models.predictions_alike,
        when=lambda result: result.pool is not None and len(result.pool.names) > 1,
    ),
    "errors": Plot(
        "How alike their errors are",
        "Blending gains most from good models with pale cells between them.",
        chart_models.errors_alike,
        Inspection,
        lambda inspection: inspection.error_correlation is not None and len(inspection.names) > 1,
    ),
    "distributions": Plot(
        "Spread of the predictions",
        "Test predictions that are means of fold models are a little narrower than OOF ones. "
        "A shift suggests mismatched files or a different test set.",
        chart_rows.distributions,
        when=lambda result: result.pool is not None and result.pool.task.kind not in ("labels", "lists"),
    ),
    "calibration": Plot(
        "Calibration",
        "Points outside the band are probabilities that are too high or too low.",
        chart_rows.calibration,
        Blend,
        lambda blend: chart_rows.probabilities(blend) is not None,
    ),
    "residuals": Plot(
        "Residuals",
        "Dots are a sample of the held-out rows. Where the line leaves zero, the blend is off on average.",
        chart_rows.residuals,
        Blend,
        lambda blend: blend.evidence is not None and blend.evidence.problem.numeric,
    ),
    "search": Plot(
        "Search history",
        "Trials are scored on the rows that they are tuned on. Only cv_score tells whether they helped.",
        chart_gains.search,
        Blend,
        chart_gains.finished_trials,
    ),
}


def available(result: Result) -> list[str]:
    return [kind for kind, plot in PLOTS.items() if isinstance(result, plot.of) and plot.when(result)]


def figure(result: Result, kind: str) -> Chart:
    kinds = available(result)
    if kind not in kinds:
        hint = "" if kind in PLOTS else suggestion(kind, kinds)
        choice = f"Choose from: {', '.join(kinds)}." if kinds else "One model's labels give nothing to plot."
        raise KblendError(f"This result has no plot {kind!r}.{hint} {choice}")
    with styled(matplotlib.rcParams["font.family"]):  # the user's font may be the one that has their script
        chart = Chart()
        PLOTS[kind].draw(chart, result)
    return chart


def svg(result: Result, kind: str) -> bytes:
    """An available plot for a web page. The user's Matplotlib settings do not change its bytes."""
    with styled():
        chart = Chart()
        chart.for_browser = True
        PLOTS[kind].draw(chart, result)
    return chart.svg()
