"""The example notebook, run in a real kernel."""

import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOK = ROOT / "docs" / "notebook.ipynb"
WITH_PYPLOT = "%matplotlib inline\nblend.plot()"
SLOW_STEPS = """
import time
from kblend.progress import progress
with progress("Waiting", 2) as advance:
    time.sleep(1.1)
    advance()
"""


def test_the_notebook_is_stored_without_outputs():
    assert not any(cell.get("outputs") for cell in json.loads(NOTEBOOK.read_bytes())["cells"])


def test_the_notebook_runs_and_shows_each_thing_once(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    for folder in ("oof", "submissions"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "docs").mkdir()
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells += [nbformat.v4.new_code_cell(source) for source in (WITH_PYPLOT, SLOW_STEPS)]
    nbclient.execute(notebook, cwd=str(tmp_path / "docs"), timeout=120)

    cells = {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}
    for source, outputs in cells.items():
        last, shown = source.splitlines()[-1], [output.data for output in outputs if "data" in output]
        if ".plot(" in last:
            assert ["image/png" in data for data in shown] == [True], source
        elif last == "blend" or ".table(" in last or ".inspect(" in last:
            assert ["<table" in data["text/html"] for data in shown] == [True], source
        printed = "".join(output.get("text", "") for output in outputs)
        assert "Warning:" not in printed, source
    assert "1/2" in "".join(output.text for output in cells[SLOW_STEPS])
    assert {"submission.csv", "report.html"} <= {
        path.name for path in (tmp_path / "docs" / "output").iterdir()
    }
