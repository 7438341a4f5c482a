"""The `kblend` command. It imports no heavy library until a command runs."""

import textwrap
from typing import Any

import click

from kblend import __version__
from kblend.cli.commands import apply, combine, inspect, search, stack
from kblend.cli.help import Command
from kblend.cli.train import train
from kblend.errors import KblendError, printable, unknown


class Group(Command, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise click.UsageError(str(unknown("command", args[0], self.commands)), ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KblendError as error:
            message = str(error)
        except MemoryError:
            message = "The machine ran out of memory. Blend fewer models or rows, or use a larger machine."
        lines = textwrap.wrap(
            f"Error: {printable(message)}", 80, break_on_hyphens=False, break_long_words=False
        )
        click.echo("\n".join(lines), err=True)
        return ctx.exit(1)


@click.group(
    cls=Group,
    commands=[combine, search, stack, inspect, apply, train],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
    examples="""
kblend combine oof/*.csv
kblend inspect oof/*.csv --report models.html
kblend train train.csv test.csv --target y --model rf --model gbdt""",
)
@click.version_option(__version__, prog_name="kblend")
def main() -> None:
    """Blend saved model predictions into a contest submission.

    Shared options can be set once in a kblend.toml in the working folder.
    """
