"""From what was typed to files: globs, folders, and what a glob catches by accident."""

import glob
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from kblend.errors import KblendError, some, suggestion
from kblend.files.read import SUFFIXES, stem
from kblend.inputs.options import Log, several
from kblend.inputs.words import unmarked
from kblend.store import sidecar

_NO_PREDICTIONS = (
    ".html",
    ".json",
    ".png",
    ".jpg",
    ".svg",
    ".pdf",
    ".log",
    ".md",
    ".py",
    ".ipynb",
    ".yaml",
    ".yml",
)


def one_file(given: Any, option: str) -> Path:
    found = expand([given], option)
    if len(found) > 1:
        raise KblendError(f"{option} takes one file, but {given} stands for {some(found)}. Name one.")
    return found[0]


def expand(items: Iterable[Any], option: str = "") -> list[Path]:
    """Files in the order given, each once. A name that exists is never a pattern, so m[1].csv is itself."""
    found: dict[Path, Path] = {}
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise KblendError(
                f"Expected a path, but got a {type(item).__name__}. For data in memory, use kblend.Pool."
            )
        text = os.path.expanduser(item)
        matches = [text] if os.path.exists(text) else _matches(text)
        if not matches:
            folder = Path(text).parent
            near = suggestion(Path(text).name, os.listdir(folder)) if os.path.isdir(folder) else ""
            raise KblendError(
                f"{option}{': ' if option else ''}No file matches {item}.{near} Check the path."
            )
        files = [
            file for match in map(Path, matches) for file in (_inside(match) if match.is_dir() else [match])
        ]
        if not files:
            raise KblendError(
                f"{item} holds no CSV, Parquet or NumPy files. Name the files, or a pattern such as "
                f"'{item}/**/*.csv'."
            )
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _matches(pattern: str) -> list[str]:
    # Brackets in the name of a folder are more often part of the name than a set of characters.
    literal = pattern.replace("[", "[[]")
    return sorted(glob.glob(literal, recursive=True) or glob.glob(pattern, recursive=True))


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []


def listing(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in SUFFIXES and os.path.isfile(path)]


def _inside(folder: Path) -> list[Path]:
    """A folder's files, or if it has none, those of the runs in it."""
    return listing(folder) or [path for run in entries(folder) for path in listing(run)]


def named_and_plain(given: Any) -> tuple[dict[str, Path], list[Any]]:
    """Split test files into those given as NAME=PATH, or in a dict, and the others."""
    if isinstance(given, Mapping):
        return {str(name): one_file(path, "--test") for name, path in given.items()}, []
    named, plain = {}, []
    for item in several(given):
        if isinstance(item, str) and "=" in item and not os.path.exists(item) and not _matches(item):
            # Names and paths can both hold '=', as in depth=6=test_depth=6.csv.
            cuts = [at for at, letter in enumerate(item) if letter == "="]
            cut = next((at for at in cuts if os.path.exists(item[at + 1 :])), cuts[0])
            if item[:cut] in named:
                raise KblendError(f"--test names two files for {item[:cut]}. Give one.")
            named[item[:cut]] = one_file(item[cut + 1 :], "--test")
        else:
            plain.append(item)
    return named, plain


def is_own_output(path: Path) -> bool:
    return any(os.path.exists(sidecar(own)) for own in (path, path.with_name(f"{stem(path)}.csv")))


def without_outputs(paths: list[Path], asked: Collection[str], log: Log) -> list[Path]:
    """Drop reports, and kblend's own submissions unless they are asked for or there is nothing else."""
    tables = [path for path in paths if path.suffix.lower() not in _NO_PREDICTIONS]
    own = [p for p in tables if is_own_output(p) and stem(p) not in asked and unmarked(stem(p)) not in asked]
    kept = tables if len(own) == len(tables) else [path for path in tables if path not in own]
    if paths and not kept:
        raise KblendError(f"{some(paths)}: not predictions. Give CSV, Parquet or NumPy files.")
    if skipped := [path for path in paths if path not in kept]:
        advice = (
            f" To blend an earlier submission, pass --keep {stem(own[0])}."
            if own and own[0] in skipped
            else ""
        )
        log.note("own_output", f"Not read, as kblend's own output or no table: {some(skipped)}.{advice}")
    return kept
