"""The saved blend: versioned JSON beside the submission, and the rules on what may be overwritten."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kblend.errors import KblendError

FORMAT = 1
DEFAULT_OUTPUT = "submission.csv"
PathLike = str | os.PathLike[str]


def sidecar(submission: PathLike) -> Path:
    """Where the blend that made a submission is saved."""
    path = Path(submission)
    return path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}.blend.json")


def digest(path: PathLike) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_inputs(targets: Iterable[PathLike], inputs: Iterable[Path]) -> None:
    """Refuse to write over a file that was read, under any of its names."""
    read = [path for path in inputs if path.exists()]
    for target in targets:
        if Path(target).exists() and any(path.samefile(target) for path in read):
            raise KblendError(f"{target} is one of the inputs, so it is not overwritten. Name another file.")


def submission_path(path: PathLike | None, inputs: Iterable[Path]) -> Path:
    """The file to write: `path`, or the default name unless something else wrote that."""
    target = Path(DEFAULT_OUTPUT if path is None else path)
    if target.is_dir() or target.name.endswith(".blend.json"):
        raise KblendError(f"Cannot write the submission to {target}. Name a file such as {DEFAULT_OUTPUT}.")
    refuse_inputs([target, sidecar(target)], inputs)
    if path is None and target.exists() and not _is_ours(target):
        raise KblendError(
            f"{target} exists, and kblend did not write it as it stands. Move it, name another file with "
            f"-o FILE, or replace it with -o {target}."
        )
    return target


def report_path(path: PathLike, inputs: Iterable[Path]) -> Path:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise KblendError(
            f"The report is a web page, and {path} is not named like one. End its name with .html."
        )
    refuse_inputs([path], inputs)
    return Path(path)


def write(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"kblend_format": FORMAT} | content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def read(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes(), parse_constant=int)  # which refuses NaN
        version = int(content.pop("kblend_format"))
    except OSError as error:
        raise KblendError(
            f"Cannot read {path}: {error.strerror}. Give the path of a .blend.json file."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise KblendError(
            f"{path} is not a whole saved blend. Give the .blend.json file from beside a submission."
        ) from error
    if version > FORMAT:
        raise KblendError(
            f"{path} has format {version}, and this kblend reads up to {FORMAT}. Upgrade kblend."
        )
    return content


def _is_ours(submission: Path) -> bool:
    try:
        return read(sidecar(submission)).get("submission_sha256") == digest(submission)
    except (KblendError, OSError):
        return False
