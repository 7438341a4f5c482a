"""Order changes nothing, and no table gives anything but a pool or a kblend error."""

import contextlib
from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kblend import KblendError
from kblend.files import load

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@settings(seeded, max_examples=15)
@given(st.sampled_from(["binary", "multiclass", "regression"]), st.booleans(), st.integers(0, 999))
def test_order_changes_nothing(Contest, kind, text_ids, seed):
    contest = Contest(kind, rows=60, test_rows=25)
    if text_ids:
        contest.ids = np.char.add("r", contest.ids.astype(str))
    contest.oof["b"][:5] = np.nan
    before = load(contest.save() and "oof_*")
    random = np.random.default_rng(seed)
    paths = sorted(Path().glob("*.csv"))
    for path in paths:
        frame = pl.read_csv(path)
        frame[random.permutation(frame.height)].select(random.permutation(frame.columns).tolist()).write_csv(
            path
        )
    after = load([paths[at] for at in random.permutation(len(paths))])
    assert (after.task, after.names) == (before.task, before.names)
    np.testing.assert_array_equal(after.oof, before.oof)
    np.testing.assert_array_equal(after.y, before.y)
    np.testing.assert_array_equal(after.test[:, after.test_id_ranks.argsort()], before.test)


NAMES = ["id", "", "target", "pred", "fold", "0", "1", "a", "b", "prob_0", "prob_1", "y_true", "x y"]
CELLS = [
    st.sampled_from(["0", "1"]),
    st.sampled_from(["0", "1", "2", "-1", ""]),
    st.floats(0, 1).map(str),
    st.floats().map(str),
    st.sampled_from(["a", "b", "a b", "b a", "True", "", "NA", '"', "1;2", "é"]),
    st.integers(-(2**70), 2**70).map(str),
]


@st.composite
def files(draw):
    rows = draw(st.integers(1, 8))

    def column(name):
        if name in ("id", "") and draw(st.integers(0, 4)):
            return list(map(str, draw(st.permutations(range(rows)))))
        return draw(st.lists(draw(st.sampled_from(CELLS)), min_size=rows, max_size=rows))

    header = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    header = draw(st.sampled_from([header, ["id", "target", "pred"], ["id", "pred"]]))
    shared = {name: column(name) for name in header}
    texts = []
    for _ in range(4):
        columns = [column(name) if draw(st.integers(0, 3)) == 0 else shared[name] for name in header]
        texts.append("".join(",".join(row) + "\n" for row in (header, *zip(*columns, strict=True))))
    return texts


OPTIONS = [
    {},
    {},
    {"labels": "test_b.csv"},
    {"sample": "test_a.csv"},
    {"no_header": True},
    {"scale": "log1p"},
]


@settings(seeded, max_examples=200)
@given(files(), st.sampled_from(["oof_*", "test_*", "*"]), st.sampled_from(OPTIONS))
def test_any_table_gives_a_pool_or_an_error(texts, pattern, options):
    for name, text in zip(("oof_a", "oof_b", "test_a", "test_b"), texts, strict=True):
        Path(f"{name}.csv").write_text(text, encoding="utf-8")
    with contextlib.suppress(KblendError):
        pool = load(pattern, **options)
        for values in (pool.oof, pool.test, pool.y):
            assert values is None or np.isfinite(values).all()
