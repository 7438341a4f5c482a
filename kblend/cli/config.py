"""Shared options from a kblend.toml in the working folder."""

import tomllib
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kblend.cli.options import READING
from kblend.errors import KblendError, unknown

FILE = "kblend.toml"
SHARED = (*READING, "metric", "direction", "metric_takes", "seed", "jobs", "scheduler", "time_limit")
_FOLLOW_THE_METRIC = ("direction", "metric_takes")


def with_config(ctx: click.Context, given: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The options, with the file's values for those that were not typed, and a line that says which."""
    if not Path(FILE).is_file():
        return given, None
    try:
        content = tomllib.loads(Path(FILE).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise KblendError(
            f'Cannot read {FILE}: {error}. It holds UTF-8 lines such as metric = "auc".'
        ) from error
    typed = {name for name in given if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT}
    params, used = {param.name: param for param in ctx.command.params}, {}
    for key, value in content.items():
        name = key.lower().replace("-", "_")
        if name not in SHARED:
            raise unknown(
                f"shared option in {FILE} named", key, (option.replace("_", "-") for option in SHARED)
            )
        if name in params and name not in typed and not (name in _FOLLOW_THE_METRIC and "metric" in typed):
            used[name] = _converted(ctx, params[name], key, value)
    names = ", ".join(name.replace("_", "-") for name in used)
    return given | used, f"{FILE} set {names}." if used else None


def _converted(ctx: click.Context, param: click.Parameter, key: str, value: Any) -> Any:
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    try:
        return param.type_cast_value(ctx, texts if param.multiple else ",".join(texts))
    except click.BadParameter as error:
        raise KblendError(f"{key} in {FILE} is {value!r}: {error.message} Correct it there.") from error
