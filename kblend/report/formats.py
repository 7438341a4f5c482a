"""How figures and headlines read, in every view."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from kblend.summary import ModelRow, Summary

if TYPE_CHECKING:
    from kblend.inspection import Inspection

_MOST_DECIMALS = 10


def decimals(scores: Iterable[float | None]) -> int:
    """Enough to give five or six figures, and more where it takes them to tell the scores apart."""
    known = {score for score in scores if score is not None}
    largest = max(map(abs, known), default=1) or 1
    places = max(6 - len(str(int(largest))), 0)
    while largest * 10**places < 1000 and places < 15:
        places += 1
    distinct = len({f"{score:.{max(places, _MOST_DECIMALS)}f}" for score in known})
    most = min(places + 3, max(places, _MOST_DECIMALS))
    while places < most and len({f"{score:.{places}f}" for score in known}) < distinct:
        places += 1
    return places


def figure(value: float | None, places: int, signed: bool = False) -> str:
    if value is None:
        return "-"
    return f"{value:{'+' if signed else ''}z.{places}f}" if abs(value) < 1e12 else f"{value:.4g}"


def ranked(models: Iterable[ModelRow], higher_is_better: bool | None) -> list[ModelRow]:
    """Best first, with the unscored last in the order given."""
    sign = -1 if higher_is_better else 1
    return sorted(models, key=lambda model: (model.score is None, sign * (model.score or 0)))


def task_line(result: "Summary | Inspection") -> str:
    rows = f"{result.rows:,} rows, {result.folding}" if result.rows else "with no true labels"
    return f"{result.task}, {rows}"


def metric_line(result: "Summary | Inspection") -> str:
    better = "higher" if result.higher_is_better else "lower"
    assumed = "; assumed, so set --metric if the contest uses another" if result.metric_assumed else ""
    return f"{result.metric} ({better} is better{assumed})"


def blend_line(summary: Summary) -> str:
    decision = f"; decision: {summary.decision}" if summary.decision else ""
    return f"{summary.method}: {summary.description}{decision}"
