"""`train`."""

import textwrap
from functools import partial
from typing import Any

import click

import kblend
from kblend.cli import options
from kblend.cli.config import with_config
from kblend.cli.help import Command, option
from kblend.errors import printable
from kblend.training.kinds import DEFAULT_MODELS, KINDS

_models, _columns, _split, _output = (
    partial(option, group) for group in ("Models", "Columns", "Split", "Output")
)


def _count_or_column(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.removeprefix("-").isdecimal() else text


def _fold_weights(ctx: click.Context, param: click.Parameter, text: str | None) -> str | list[float] | None:
    try:
        return text if text in (None, "loss") else [float(weight) for weight in str(text).split(",")]
    except ValueError:
        raise click.BadParameter("give loss, or a number for each fold, as 1,1,2") from None


@click.command(
    cls=Command,
    examples="""
kblend train train.csv test.csv --target y
kblend train train.csv test.csv --model gbdt --model deep=rf:max_depth=20
kblend train train.csv test.csv --model bagging:base=tree+knn,vote=true
kblend train train.csv test.csv --holdout 0.3 --dir holdout""",
)
@click.argument("train_table", type=click.Path())
@click.argument("test_table", type=click.Path(), required=False)
@_models(
    "--model",
    "models",
    multiple=True,
    default=DEFAULT_MODELS,
    metavar="[NAME=]KIND[:PARAM=VALUE,...]",
    help=f"{', '.join(KINDS)}. Repeats. Default: {', '.join(DEFAULT_MODELS)}.",
)
@_models("--task", metavar="classification|regression", help="Default: told from the target's values.")
@_models("--hard-labels", is_flag=True, help="Save each model's vote (1 or 0), not its probability.")
@_models(
    "--refit/--no-refit",
    default=None,
    help="Predict test rows with one fit to all rows, not the fold models. Default: only with --time.",
)
@_models(
    "--fold-weights",
    callback=_fold_weights,
    metavar="loss|1,1,2",
    help="Weigh the fold models' test predictions, by 1 / held-out loss or as given.",
)
@_columns(
    "--target",
    multiple=True,
    metavar="COL",
    help="What to predict. Repeats. Default: the column that the test table lacks.",
)
@_columns("--id", multiple=True, metavar="COL", help="The id column. Repeats. Default: found by name.")
@_columns("--drop", multiple=True, metavar="COL", help="A column that no model may use. Repeats.")
@_split(
    "--folds", metavar="N|COL", help="Default: a fold column, else the folds of the files in oof/, else 5."
)
@_split(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Hold out one share of the rows, such as 0.3, instead of folds.",
)
@_split("--groups", metavar="COL", help="Rows of one group are held out together.")
@_split("--time", metavar="COL", help="Each block of time is predicted from the earlier ones.")
@options.running
@_output(
    "--dir",
    "directory",
    default=".",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    help="Where oof/ and submissions/ go. Default: here.",
)
@_output("--overwrite", is_flag=True, help="Fit again the models whose files exist.")
def train(train_table: str, test_table: str | None, **given: Any) -> None:
    """Make OOF and test files from a training table.

    Fits each model on shared folds, and writes oof/oof_NAME.csv and submissions/test_NAME.csv as it
    finishes. The same command resumes an interrupted run.
    """
    from kblend.training.result import TrainingFailed

    given, config_note = with_config(click.get_current_context(), given)
    given["folds"] = _count_or_column(given["folds"])
    try:
        _show(kblend.train(train_table, test_table, **given), config_note)
    except TrainingFailed as failure:
        _show(failure.trained, config_note)
        raise


def _show(trained: Any, config_note: str | None) -> None:
    for line in [*filter(None, [config_note]), *(f"Warning: {warning}" for warning in trained.warnings)]:
        click.echo(textwrap.fill(printable(line), 80, subsequent_indent="  "), err=True)
    click.echo("\n".join(map(printable, repr(trained).splitlines())))
