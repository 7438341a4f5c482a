"""The manual's commands and snippets run, in order, in a copy of the example."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    found = re.findall(
        r"(<!-- not run -->\n)?^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    )
    return [(language, code) for skipped, language, code in found if not skipped]


@pytest.fixture
def example(tmp_path):
    for folder in "oof", "submissions", "scripts":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
    return done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_snippets_run(page, example):
    # One process, since a snippet may use the names of those above it.
    shell = "__import__('subprocess').run(['sh', '-ec', {!r}], check=True)\n"
    script = "".join(shell.format(code) if language == "sh" else code for language, code in blocks(page))
    run([sys.executable, "-c", script], example)


def test_the_readme_shows_the_real_output(example):
    printed = run([sys.executable, "-m", "kblend", "combine", "oof/*.csv"], example)
    shown = re.search(r"```text\n(.*?)```", PAGES[0].read_text("utf-8"), re.S)[1]
    assert re.sub(r"[\d.%+-]+|\s+", "", shown) == re.sub(r"[\d.%+-]+|\s+", "", printed)
    scores = [float(re.search(r"^cv_score +(\S+)", text, re.M)[1]) for text in (shown, printed)]
    assert scores[0] == pytest.approx(scores[1], rel=0.01)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
