"""Clocks, and the tables that the sections print."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# The child reports its own peak: Linux starts a child's ru_maxrss at its parent's size.
_WITH_PEAK = (
    "import sys, re; from kblend.cli import main; code = main(sys.argv[1:], standalone_mode=False);"
    "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]); sys.exit(code)"
)


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - began, result


def repeated(work: Callable[..., Any], *arguments: Any) -> list[float]:
    """The seconds of up to five calls in a row: brief work is repeated, since one timing of it is noisy."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 20:
        seconds.append(timed(work, *arguments)[0])
    return seconds


def python(*arguments: str, folder: Path | None = None) -> tuple[float, str]:
    seconds, done = timed(
        subprocess.run, [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return seconds, done.stdout


def command(folder: Path, line: str) -> tuple[float, float]:
    """Run a kblend command. Returns its seconds and, on Linux, its peak memory in bytes."""
    if sys.platform != "linux":
        return python("-m", "kblend", *line.split(), folder=folder)[0], float("nan")
    seconds, output = python("-c", _WITH_PEAK, *line.split(), folder=folder)
    return seconds, 1024 * int(output.split()[-1])


def header(*cells: object) -> None:
    row(cells)
    print("|" + "---|" * len(cells))


def row(cells: Iterable[object]) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
