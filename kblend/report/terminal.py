"""Results as text that fits 80 columns."""

import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from kblend.errors import printable
from kblend.report.formats import blend_line, decimals, figure, metric_line, ranked, task_line
from kblend.summary import ModelRow, Summary
from kblend.task import Array

if TYPE_CHECKING:
    from kblend.ablation import Ablation
    from kblend.inspection import Inspection

WIDTH = 80
Emphasis = Callable[[str], str]
_LABEL = 11
_MATRIX_MODELS = 9


def blend_text(summary: Summary, bold: Emphasis = str) -> str:
    scored = summary.cv_score is not None or summary.rows > 0
    places = decimals([summary.cv_score, *(model.score for model in summary.models)])
    models = ranked(summary.models, summary.higher_is_better)
    header = ["model", *([summary.metric or ""] if scored else []), summary.weight_kind]
    rows = [[m.name, *([figure(m.score, places)] if scored else []), figure(m.weight, 4)] for m in models]
    blocks = [_understood(summary), _table(header, rows, bold, [model.note for model in models])]
    if len(summary.candidates) > 2:
        blocks.append(_candidates(summary, places, bold))
    lines = [field("Blend", blend_line(summary))]
    if scored:
        lines += [
            bold(field("cv_score", f"{figure(summary.cv_score, places)} on held-out rows")),
            field("fit_score", f"{figure(summary.fit_score, places)} on the rows that it was fitted to"),
            field("Baseline", f"{figure(summary.best_score, places)} for {summary.best_model} alone"),
        ]
    lines += [field("Verdict", summary.verdict), *(field("Note", note) for note in summary.notes)]
    return "\n\n".join([*blocks, "\n".join(lines)])


def applied_text(summary: Summary) -> str:
    used = [field("Model", f"{model.name}: {model.test}") for model in summary.models if model.test]
    return "\n".join(
        [field("Blend", blend_line(summary)), *used, *(field("Note", note) for note in summary.notes)]
    )


def inspection_text(inspection: "Inspection", bold: Emphasis = str) -> str:
    models, places = (
        ranked(inspection.models, inspection.higher_is_better),
        decimals(m.score for m in inspection.models),
    )
    notes = [model.note for model in models]
    if inspection.rows:
        rows = [[model.name, figure(model.score, places)] for model in models]
        blocks = [
            _table(["model", inspection.metric or ""], rows, bold, notes),
            *_by_fold(inspection, models, bold),
        ]
    else:
        blocks = [_table(["model"], [[model.name] for model in models], bold, notes)]
    alike = "Agreement" if inspection.task in ("labels", "lists") else "Correlation"
    for title, matrix in (
        (f"{alike} of predictions", inspection.correlation),
        ("Correlation of errors", inspection.error_correlation),
    ):
        if matrix is not None and len(matrix) > 1:
            blocks.append(f"{bold(title)}\n{_matrix(inspection.names, matrix)}")
    if inspection.ablation is not None:
        blocks += _ablation(inspection.ablation, places, bold)
    pairs = [
        field("Files", f"{m.name}: {' + '.join(filter(None, (m.oof, m.test)))}")
        for m in models
        if m.oof or m.test
    ]
    findings = [field("Warning", text) for text in inspection.warnings] + [
        field("Note", t) for t in inspection.notes
    ]
    ending = "\n".join(findings) or field("Findings", "none")
    return "\n\n".join(["\n".join([_understood(inspection), *pairs]), *blocks, ending])


def field(label: str, text: str) -> str:
    """A labelled paragraph, wrapped under its text."""
    indent = {"initial_indent": label.ljust(_LABEL), "subsequent_indent": " " * _LABEL}
    return textwrap.fill(printable(text), WIDTH, break_on_hyphens=False, **indent)  # type: ignore[arg-type]


def _understood(result: "Summary | Inspection") -> str:
    lines = [field("" if at else "Read", line) for at, line in enumerate(result.understood)]
    metric = [field("Metric", metric_line(result))] if result.rows else []
    return "\n".join([*lines, field("Task", task_line(result)), *metric])


def _candidates(summary: Summary, places: int, bold: Emphasis) -> str:
    rows = [
        [
            c.method,
            figure(c.cv_score, places),
            figure(c.gain, places, True),
            figure(c.error, places),
            f"{c.share:.0%}",
        ]
        for c in summary.candidates
    ]
    return _table(["candidate", "cv_score", "gain", "std error", "share"], rows, bold)


def _by_fold(inspection: "Inspection", models: list[ModelRow], bold: Emphasis) -> list[str]:
    scores = [
        (model.name, inspection.fold_scores[model.name])
        for model in models
        if model.name in inspection.fold_scores
    ]
    places, count, tables = min(decimals([models[0].score]), 7), len(scores[0][1]), []
    for start in range(0, count, 5):
        shown = range(start, min(start + 5, count))
        rows = [[name, *(figure(own[fold], places) for fold in shown)] for name, own in scores]
        tables.append(_table(["model", *(f"fold {fold}" for fold in shown)], rows, bold))
    return tables


def _matrix(names: Sequence[str], matrix: Array) -> str:
    """In full for a few models; for many, each one's nearest and its mean."""
    if len(names) <= _MATRIX_MODELS:
        rows = [
            [f"{at + 1} {name}", *(f"{value:.3f}" for value in matrix[at])] for at, name in enumerate(names)
        ]
        return _table(["", *(str(at + 1) for at in range(len(names)))], rows, str)
    others = np.where(np.eye(len(names)), np.nan, matrix)
    rows = [
        [name, f"{np.nanmean(own):.4f}", f"{np.nanmax(own):.4f}"]
        for name, own in zip(names, others, strict=True)
    ]
    return _table(
        ["model", "mean", "highest"], rows, str, [f"with {names[at]}" for at in np.nanargmax(others, 1)]
    )


def _ablation(ablation: "Ablation", places: int, bold: Emphasis) -> list[str]:
    ordered = sorted(ablation.without.items(), key=lambda item: -(item[1].loss or 0))
    labelled = {
        "without": ordered,
        "models used": [(str(len(each.models)), each) for each in ablation.by_size],
    }
    tables = [
        _table(
            [title, "cv_score", "loss", "std error"],
            [
                [name, figure(v.cv_score, places), figure(v.loss, places, True), figure(v.error, places)]
                for name, v in variants
            ],
            bold,
        )
        for title, variants in labelled.items()
        if variants
    ]
    whole = f"within one standard error of the linear blend of all ({figure(ablation.cv_score, places)})"
    return [*tables, field("Enough", f"{', '.join(ablation.smallest.models)}: the smallest set {whole}")]


def _table(header: list[str], rows: list[list[str]], bold: Emphasis, notes: Sequence[str | None] = ()) -> str:
    """Names on the left and figures on the right. A name or note that is too long gets its own lines."""
    widths = [max(len(row[at]) for row in [header, *rows]) for at in range(len(header))]
    widths[0] = max(min(widths[0], 44, WIDTH - sum(width + 2 for width in widths[1:])), 4)

    def lines(row: list[str], note: str | None = None) -> list[str]:
        name, above = printable(row[0]), []
        if len(name) > widths[0]:
            name, above = "", textwrap.wrap(name, WIDTH)
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        if note and len(line) + 2 + len(note) > WIDTH:
            return [
                *above,
                line,
                *textwrap.wrap(printable(note), WIDTH, initial_indent="  ", subsequent_indent="  "),
            ]
        return [*above, f"{line}  {printable(note or '')}".rstrip()]

    body = [
        line for row, note in zip(rows, notes or [None] * len(rows), strict=True) for line in lines(row, note)
    ]
    return "\n".join([*map(bold, lines(header)), *body])
