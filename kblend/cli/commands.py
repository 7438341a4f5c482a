"""`combine`, `search`, `stack`, `inspect` and `apply`."""

import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

import kblend
from kblend import store
from kblend.cli import options
from kblend.cli.config import with_config
from kblend.cli.help import Command, option
from kblend.errors import KblendError
from kblend.parallel import workers

_bold = partial(click.style, bold=True)


@click.command(
    cls=Command,
    examples="""
kblend combine oof/*.csv
kblend combine oof/*.csv --labels train.csv --target y --metric qwk
kblend combine submissions/*.csv --method rank --weights 3,2,2""",
)
@options.together(options.reading, options.features, options.scoring, options.method, options.blending)
def combine(**given: Any) -> None:
    """Blend models and write the submission.

    Pairs each OOF file with its test file, checks them, and compares methods on held-out rows. Files
    without labels are fused as they are.
    """
    _blend(given)


@click.command(
    cls=Command,
    examples="""
kblend search oof/*.csv --trials 500
kblend search oof/*.csv --metric costs.py:cost --direction minimize
kblend search oof/*.csv --subset --max-models 5 --storage study.log""",
)
@options.together(options.reading, options.scoring, options.searching, options.blending)
def search(**given: Any) -> None:
    """Search weights with Optuna, for any metric.

    Starts from the direct solver's weights, and repeats the search inside each fold for cv_score. Ctrl-C
    keeps the best so far.
    """
    _blend(given | {"method": "optuna"})


@click.command(
    cls=Command,
    examples="""
kblend stack oof/*.csv --meta ridge
kblend stack oof/*.csv --features train.csv --test-features test.csv
kblend stack oof/*.csv --meta gbdt --save-oof level2""",
)
@options.together(options.reading, options.features, options.scoring, options.stacking, options.blending)
def stack(**given: Any) -> None:
    """Fit one meta-model on the OOF predictions."""
    _blend(given | {"method": "stack"})


@click.command(
    cls=Command,
    examples="""
kblend inspect oof/*.csv
kblend inspect oof/*.csv --ablation --report models.html""",
)
@options.together(options.reading, options.scoring, options.running, options.report, options.as_json)
@option("Output", "--ablation", is_flag=True, help="Show what the held-out score loses without each model.")
def inspect(**given: Any) -> None:
    """Show scores, correlations and findings."""
    typed_scheduler = given["scheduler"]
    given, config_note = with_config(click.get_current_context(), given)
    report, as_json = given.pop("report"), given.pop("as_json")
    pool, rest = _load(given)
    _check_report(report, pool.layout.inputs)
    if not rest["ablation"] and not typed_scheduler:  # kblend.toml's is for the commands that fit
        rest.pop("scheduler", None)
    inspection = kblend.inspect(pool, **rest)
    inspection = replace(inspection, notes=(*inspection.notes, *filter(None, [config_note])))
    if report:
        inspection.report(report)
    if as_json:
        _show_json(inspection, report=report)
    else:
        from kblend.report.terminal import inspection_text

        _echo(inspection_text(inspection, _bold))
        _say_written(report)


@click.command(
    cls=Command,
    examples="""
kblend apply submission.blend.json new/*.csv -o new_submission.csv
kblend apply best.blend.json lgbm=run7/preds.csv xgb=run9/preds.csv""",
)
@click.argument("blend_file", type=click.Path())
@options.together(
    options.paths, options.sample, options.test_features, options.jobs, options.output, options.as_json
)
def apply(
    blend_file: str,
    paths: tuple[str, ...],
    output: str | None,
    as_json: bool,
    jobs: int | None,
    **tables: Any,
) -> None:
    """Run a saved blend on new test predictions.

    Files are matched to the blend's models by name, or given as NAME=PATH.
    """
    _limit_threads(jobs)
    store.refuse_inputs([output or store.DEFAULT_OUTPUT], [Path(blend_file)])
    with workers(jobs):
        blend = kblend.Blend.load(blend_file)
        applied = blend.apply(paths, **tables)
        written = blend.write(output, applied)
    summary = blend.summary_of(applied)
    if as_json:
        _show_json(summary, output=str(written))
        return
    from kblend.report.terminal import applied_text

    _echo(applied_text(summary))
    _say_written(f"{written} ({len(applied.scores):,} rows)")
    _warn(summary.warnings)


def _blend(given: dict[str, Any]) -> None:
    began = time.monotonic()
    given, config_note = with_config(click.get_current_context(), given)
    output, report, as_json, oof_name = (
        given.pop(key) for key in ("output", "report", "as_json", "save_oof")
    )
    if (overwrite := given.pop("overwrite")) and not oof_name:
        raise KblendError(
            "--overwrite is for the files of --save-oof. To replace a submission, name it with -o."
        )
    pool, rest = _load(given)
    if pool.test is None and output is not None:
        from kblend.pool import messages

        _warn(messages(pool.findings, "warning"))
        raise KblendError(
            f"No test predictions were found, so {output} cannot be written. Add --test, or drop -o."
        )
    target = None if pool.test is None else store.submission_path(output, pool.layout.inputs)
    _check_report(report, pool.layout.inputs, target)
    if "time_limit" in rest:
        rest["time_limit"] = max(rest["time_limit"] - (time.monotonic() - began), 1e-3)
    blend = kblend.combine(pool, **rest)
    notes = [config_note, None if target else "There are no test predictions, so no submission is written."]
    blend.summary = replace(blend.summary, notes=(*blend.summary.notes, *filter(None, notes)))
    written = list(map(str, blend.save_predictions(oof_name, overwrite=overwrite))) if oof_name else []
    if target:
        written.append(f"{blend.write(output)} and {store.sidecar(target)}")
    if report:
        with workers(rest.get("jobs")):
            written.append(str(blend.report(report)))
    if as_json:
        _show_json(blend.summary, output=target and str(target), report=report)
        return
    from kblend.report.terminal import blend_text

    _echo(blend_text(blend.summary, _bold))
    _say_written(*written)
    _warn(blend.summary.warnings)


def _load(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The pool, and the options that were set and are not about reading."""
    _limit_threads(given["jobs"])
    from kblend.metrics import chosen

    chosen(
        given["metric"], given["direction"], given["metric_takes"]
    )  # a slip shows before the files are read
    given = {name: value for name, value in given.items() if value is not None and value != ()}
    reading = {name: given.pop(name) for name in options.READING if name in given}
    if isinstance(given.get("weights"), dict):
        reading["fixed"] = tuple(given["weights"])
    with workers(given.get("jobs")):
        return kblend.load(given.pop("paths"), **reading), given


def _limit_threads(jobs: int | None) -> None:
    """polars and BLAS size their thread pools when they are imported."""
    limit = str(jobs) if jobs is not None and jobs > 0 else os.environ.get("OMP_NUM_THREADS", "")
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS") if limit.isdigit() else ():
        os.environ[name] = limit if jobs is not None else os.environ.get(name, limit)


def _check_report(report: str | None, inputs: Any, submission: Path | None = None) -> None:
    if report is not None:
        store.report_path(report, inputs)
        if submission is not None and submission.resolve() == Path(report).resolve():
            raise KblendError(f"-o and --report both name {report}. Give each a file of its own.")


def _show_json(result: Any, **extra: Any) -> None:
    from kblend.report.as_json import json_text

    click.echo(json_text(result, **extra))
    _warn(result.warnings)


def _echo(text: str) -> None:
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def _say_written(*paths: str | None) -> None:
    from kblend.report.terminal import field

    for path in filter(None, paths):
        click.echo(field("Wrote", path))


def _warn(warnings: tuple[str, ...]) -> None:
    from kblend.report.terminal import field

    for warning in warnings:
        click.echo(field("Warning", warning), err=True)
