import os

import numpy as np
import pools
import pytest

import kblend

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(processes=True, **settings) as running:
        yield running


@pytest.mark.parametrize(
    "options", [{"method": "auto"}, {"method": "optuna", "trials": 15, "keep_search": True}], ids=str
)
def test_a_cluster_gives_the_same_result(cluster, options):
    pool = pools.pool("multiclass")
    here, there = (
        kblend.combine(pool, "accuracy", scheduler=at, **options) for at in (None, cluster.scheduler_address)
    )
    assert (here.cv_score, here.weights) == (there.cv_score, there.weights)
    np.testing.assert_array_equal(here.scores(), there.scores())


def test_a_run_that_needs_no_cluster_says_so(cluster):
    pool = pools.pool("regression")
    here, there = (
        kblend.combine(pool, "rmse", "weights", scheduler=at) for at in (None, cluster.scheduler_address)
    )
    assert (here.cv_score, here.weights) == (there.cv_score, there.weights)
    assert ["cluster got no work" in " ".join(blend.summary.notes) for blend in (here, there)] == [
        False,
        True,
    ]


def test_a_worker_may_die_midway(cluster, tmp_path):
    marker, home = tmp_path / "died", os.getpid()

    def fatal_once(y, predicted):
        if os.getpid() != home and not marker.exists():
            marker.touch()
            os._exit(1)
        return np.abs(y - predicted).mean()

    pool = pools.pool("regression")
    here, there = (
        kblend.combine(pool, fatal_once, "hill", direction="minimize", scheduler=at)
        for at in (None, cluster.scheduler_address)
    )
    assert marker.exists()
    assert (here.cv_score, here.weights) == (there.cv_score, there.weights)
