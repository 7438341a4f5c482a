import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kblend import KblendError, save_predictions


def lines(path):
    return path.read_text().splitlines()


def test_layout_keeps_text_and_every_digit(tmp_path):
    oof, test = save_predictions(
        "m",
        [0.1, 1 / 3],
        [1e-12],
        y=pd.Series(["no", "yes"], name="churn"),
        folds=[1, 0],
        ids=pl.Series("user", ["007", "7"]),
        test_ids=np.array(["08"]),
        directory=tmp_path,
    )
    assert (oof, test) == (tmp_path / "oof/oof_m.csv", tmp_path / "submissions/test_m.csv")
    assert lines(oof) == ["user,fold,churn,pred", "007,1,no,0.1", f"7,0,yes,{1 / 3}"]
    assert lines(test) == ["user,pred", "08,1e-12"]


@pytest.mark.parametrize(
    ("oof", "options", "expected"),
    [
        (np.eye(3), {"y": ["b", "c", "a"]}, ["target,pred_a,pred_b,pred_c", "b,1.0,0.0,0.0"]),
        (np.eye(3), {"classes": ["z", "y", "x"]}, ["pred_z,pred_y,pred_x", "1.0,0.0,0.0"]),
        ([[0.25, 0.75], [1, 0]], {"y": [True, False]}, ["target,pred", "True,0.75"]),
        ([[0.25, 0.75], [1, 0]], {"classes": ["b", "a"]}, ["pred", "0.25"]),
        ([0.25, 1], {"classes": ["b", "a"]}, ["pred_a", "0.25"]),
        ([[1, 2]], {"y": pd.DataFrame({"u": [3], "v": [4]})}, ["u,v,pred_u,pred_v", "3,4,1.0,2.0"]),
        ([1], {"ids": pl.DataFrame({"shop": ["01"], "day": [2]})}, ["shop,day,pred", "01,2,1.0"]),
        ([1], {"ids": pd.to_datetime(["2020-01-02"])}, ["id,pred", "2020-01-02,1.0"]),
        ([np.nan, 2], {"folds": [0, 1]}, ["fold,pred", "1,2.0"]),
        ([0, 2], {"folds": [-1, 0], "ids": [5, 6]}, ["id,fold,pred", "6,0,2.0"]),
    ],
)
def test_columns(tmp_path, oof, options, expected):
    (path,) = save_predictions("m", oof, directory=tmp_path, **options)
    assert lines(path)[:2] == expected


def test_test_rows_get_no_invented_ids(tmp_path):
    assert lines(save_predictions("m", [1, 2], [3], ids=[1, 2], directory=tmp_path)[1]) == ["pred", "3.0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../m"}, "cannot name"),
        ({"oof": [0.1, np.nan]}, "NaN or infinity at position.s. 1"),
        ({"oof": [0.1, np.nan], "folds": [0, 1]}, "give them fold -1"),
        ({"test": [np.inf]}, "test predictions of m hold NaN"),
        ({"oof": ["a", "b"]}, "not numbers"),
        ({"test": [[0.1, 0.2]]}, "1 OOF column.s. and 2 test"),
        ({"y": [0, 1, 1]}, "y has 3 rows"),
        ({"y": pd.Series(["a", None], dtype="string")}, "y is missing"),
        ({"ids": ["a", "a"]}, "ids repeats a"),
        ({"test_ids": [1, 2]}, "test_ids has 2 rows"),
        ({"test": None, "test_ids": [1]}, "no test predictions"),
        ({"y": [0, 1], "target": "pred"}, "Two columns"),
        ({"y": [0, 5], "classes": [0, 1]}, "y holds 5"),
        ({"oof": np.ones((2, 3)), "y": [0, 1]}, "3 column.s. for 2 classes"),
        ({"folds": 5}, "one value for each row"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, options, message):
    with pytest.raises(KblendError, match=message):
        save_predictions(**{"name": "m", "oof": [0.1, 0.2], "test": [0.3], "directory": tmp_path} | options)
    assert not list(tmp_path.iterdir())


def test_files_are_replaced_only_on_request_and_as_a_pair(tmp_path):
    oof, test = save_predictions("m", [1], [1], directory=tmp_path)
    with pytest.raises(KblendError, match="exists"):
        save_predictions("m", [2], [2], directory=tmp_path)
    with pytest.raises(KblendError, match="another fit"):
        save_predictions("m", [2], directory=tmp_path, overwrite=True)
    assert lines(oof) == lines(test) == ["pred", "1.0"]
    save_predictions("m", [2], [2], directory=tmp_path, overwrite=True)
    assert lines(oof) == lines(test) == ["pred", "2.0"]


def test_both_files_or_neither(tmp_path):
    (tmp_path / "submissions").write_text("a file where the folder should be")
    with pytest.raises(KblendError, match="Cannot write"):
        save_predictions("m", [1], [1], directory=tmp_path)
    assert not list((tmp_path / "oof").iterdir())


def test_saving_imports_no_scikit_learn():
    code = "import sys; from kblend import save_predictions; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
