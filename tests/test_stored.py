"""What a release stored must open in every later one. Add files to tests/stored; never regenerate them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kblend

STORED = Path(__file__).parent / "stored"
BLENDS = sorted(STORED.glob("*/*.blend.json"))


@pytest.mark.parametrize("path", BLENDS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_blend_predicts_as_it_did(path):
    case = json.loads(path.with_name(path.name.replace(".blend", ".case")).read_text())
    blend = kblend.Blend.load(path)
    features = case["test_features"] and np.array(case["test_features"])
    predicted = blend.predict(
        {name: np.array(values) for name, values in case["test"].items()}, test_features=features
    )
    if predicted.dtype.kind == "f":
        np.testing.assert_allclose(predicted, case["predicted"], rtol=1e-9)
    else:
        assert predicted.tolist() == case["predicted"]
    assert blend.cv_score == case["cv_score"]


def test_a_fresh_process_knows_every_part():
    code = "import sys, kblend; print(len([kblend.Blend.load(path) for path in sys.argv[1:]]))"
    done = subprocess.run([sys.executable, "-c", code, *BLENDS], capture_output=True, text=True)
    assert done.stdout.strip() == str(len(BLENDS)), done.stderr


@pytest.mark.parametrize("path", sorted(STORED.glob("*/study.log")), ids=lambda path: path.parent.name)
def test_a_stored_study_resumes(path, tmp_path):
    y = np.arange(20.0)
    pool = kblend.Pool(oof={"a": y + y % 3, "b": y - y % 2}, y=y)
    trials = kblend.search(pool, "mae", trials=5, storage=shutil.copy(path, tmp_path)).study.trials
    assert len(trials) == 5
    assert trials[0].user_attrs["key"] in path.read_text()
