"""Which models are blended, and on which rows."""

from collections.abc import Iterable, Mapping

import numpy as np

from kblend.errors import KblendError, some
from kblend.inputs.gaps import common_rows
from kblend.inputs.leaks import leaks
from kblend.inputs.oof import Oof
from kblend.inputs.options import Log, Options
from kblend.inputs.predictions import Part
from kblend.task import Array

# By kind of finding: why a model is left out, and the next move.
_REASONS = {
    "leak": (
        "too good to be out of fold",
        "These may be the labels, or predictions for rows that were trained on. To blend it, pass --keep {}.",
    ),
    "no_test": ("no test predictions", "Name the file with --test {}=PATH."),
    "hard_test": (
        "probabilities out of fold, but labels for the test rows",
        "Save its test probabilities, and name them with --test {}=PATH.",
    ),
    "sparse": (
        "OOF predictions for too few rows",
        "It would take too many rows from the others. To use only the rows that it has, pass --keep {}.",
    ),
}


def select(oof: Oof, tests: Mapping[str, Part], options: Options, log: Log) -> tuple[dict[str, str], Array]:
    """The models to leave out, each with its reason, and the rows to use."""
    remaining = {part.name: part for part in oof.parts}
    left_out: dict[str, str] = {}

    def leave_out(kind: str, chosen: Iterable[str]) -> None:
        if names := list(chosen):
            reason, advice = _REASONS[kind]
            message = f"Left out of the blend: {some(names, 20)} ({reason}). {advice.format(names[0])}"
            log.warn(kind, message, names)
            for name in names:
                left_out[remaining.pop(name).name] = reason

    task = oof.truth.meaning.task
    leaked = leaks(oof.samples(), task, log)
    if kept := [name for name in leaked if name in options.keep]:
        log.warn("leak", f"{some(kept)}: kept as asked, but too good to be out of fold.", kept)
    leave_out("leak", (name for name in leaked if name not in kept))
    if any(name in tests for name in remaining):
        leave_out("no_test", (name for name in remaining if name not in tests))
        hard = [n for n, part in remaining.items() if task.kind != "regression" and _hardens(part, tests[n])]
        if len(hard) < len(remaining):
            leave_out("hard_test", (name for name in hard if name not in options.keep))
        else:
            reason, advice = _REASONS["hard_test"]
            effect = "The submission is a vote, and will not score as the held-out rows do."
            log.warn("hard_test", f"{some(hard)}: {reason}. {effect} {advice.format(hard[0])}", hard)
    usable = ~np.isnan(oof.truth.y[:, 0])
    if oof.folds is not None and not isinstance(options.folds, int):
        usable &= oof.folds >= 0
    shared, sparse = common_rows({name: oof.present[name] for name in remaining}, usable, options.keep)
    if np.count_nonzero(shared) < 2:
        raise KblendError(
            f"Fewer than two rows have a label and a prediction from each of {some(remaining)}. Check the "
            "files."
        )
    leave_out("sparse", sparse)
    if not shared.all():
        _report_gaps({name: oof.present[name] for name in remaining}, usable, shared, log)
    return left_out, np.flatnonzero(shared)


def _hardens(oof: Part, test: Part) -> bool:
    """Weights that were fitted to probabilities are wrong for a submission's finished labels."""
    soft_oof, soft_test = (any(part.table[name].fractional for name in part.columns) for part in (oof, test))
    return soft_oof and not soft_test and test.table.rows > 20 and not test.table[test.columns[0]].empty


def _report_gaps(present: Mapping[str, Array | None], usable: Array, shared: Array, log: Log) -> None:
    """A gap that all models share is only a note. One that costs other models their rows is a warning."""
    counts = {
        name: np.count_nonzero(usable if own is None else usable & own) for name, own in present.items()
    }
    used, rows, possible = np.count_nonzero(shared), len(shared), np.count_nonzero(usable)
    gapped = [name for name, count in counts.items() if count < possible]
    cause = f"no OOF prediction from {some(gapped)}" if gapped else "no label or fold"
    (log.warn if max(counts.values()) > used else log.note)(
        "gaps",
        f"{rows - used:,} of {rows:,} rows have {cause}. All models are fitted and scored on the other "
        f"{used:,}.",
        gapped,
    )
