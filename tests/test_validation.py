"""cv_score comes from rows that nothing was fitted to."""

import numpy as np
import pools
import pytest
from sklearn import metrics as sk

import kblend
from kblend.metrics import resolve
from kblend.pipeline import problem_of


@pytest.mark.parametrize(("method", "options"), [("auto", {}), ("optuna", {"trials": 30})])
def test_pure_noise_scores_at_chance(method, options):
    scores = []
    for seed in range(16):
        random = np.random.default_rng(seed)
        pool = kblend.Pool(
            oof={f"m{at}": random.random(400) for at in range(40)}, y=random.integers(0, 2, 400)
        )
        blend = kblend.combine(pool, "auc", method, seed=seed, **options)
        scores.append((blend.cv_score, blend.fit_score))
    held_out, fitted = np.mean(scores, 0)
    assert held_out < 0.525 < fitted


@pytest.mark.parametrize("method", ["weights", "greedy", "hill", "best"])
def test_a_folds_labels_do_not_reach_its_own_predictions(method):
    oof, _, y, _ = pools.arrays()
    folds = np.arange(400) % 4
    changed = np.where(folds == 0, np.random.default_rng(1).permutation(y), y)
    runs = [
        kblend.combine(kblend.Pool(oof=oof, y=labels, folds=folds), "f1", method).evidence
        for labels in (y, changed)
    ]
    np.testing.assert_array_equal(runs[0].submitted[:100], runs[1].submitted[:100])
    np.testing.assert_array_equal(runs[0].scores[:100], runs[1].scores[:100])


def test_cv_score_is_pooled_over_the_models_own_folds():
    oof, _, y, _ = pools.arrays("regression")
    folds, held_out = np.arange(400) % 4, np.empty(400)
    for fold in range(4):
        seen = folds != fold
        best = min(oof, key=lambda name: sk.mean_squared_error(y[seen], oof[name][seen]))
        held_out[~seen] = oof[best][~seen]
    blend = kblend.combine(kblend.Pool(oof=oof, y=y, folds=folds), "rmse", "best")
    assert blend.cv_score == pytest.approx(sk.root_mean_squared_error(y, held_out))
    assert "own 4 folds" in blend.summary.folding


def test_groups_stay_whole_even_where_the_given_folds_split_them():
    groups = np.arange(400) // 10
    problem = problem_of(pools.pool(groups=groups, folds=np.arange(400) % 5), resolve("auc"), 0)
    per_fold = [set(problem.rows([fold]).of(problem.groups)) for fold in problem.scored_folds]
    assert sum(map(len, per_fold)) == 40


def test_by_time_each_block_is_predicted_from_earlier_ones_and_models_are_scored_alike():
    oof, _, y, _ = pools.arrays("regression")
    blend = kblend.combine(kblend.Pool(oof=oof, y=y, time=np.arange(400)), "rmse")
    problem = blend.evidence.problem
    for fold in problem.scored_folds:
        assert (
            problem.training(fold).of(problem.source.order).max()
            < problem.rows([fold]).of(problem.source.order).min()
        )
    assert blend.summary.models[0].score == pytest.approx(sk.root_mean_squared_error(y[80:], oof["m0"][80:]))


def test_a_single_holdout_gets_folds_of_its_own():
    assert (
        "5 stratified folds, as the models' own are a single holdout"
        in kblend.combine(pools.pool(folds=np.zeros(400, int)), method="mean").summary.folding
    )


def test_the_time_limit_keeps_the_first_candidate():
    blend = kblend.combine(pools.pool(), time_limit=1e-6)
    assert [candidate.method for candidate in blend.summary.candidates] == ["best", "weights"]
    assert "time limit" in " ".join(blend.summary.notes)
    assert blend.cv_score > 0.7


@pytest.mark.parametrize("method", ["greedy", "hill"])
def test_the_time_limit_ends_a_selection_early(method):
    blend = kblend.combine(pools.pool(), method=method, rounds=10**6, time_limit=1e-6)
    assert f"last rounds of {method}" in " ".join(blend.summary.notes)
    assert sum(blend.weights.values()) == pytest.approx(1)


def test_the_standard_error_matches_the_spread_between_samples():
    summaries = [
        kblend.combine(pools.pool("regression", 600, 2, seed), "rmse", "mean").summary for seed in range(40)
    ]
    spread = np.std([summary.gain for summary in summaries])
    assert np.mean([summary.gain_error for summary in summaries]) == pytest.approx(spread, rel=0.35)


def test_the_verdict_tells_a_gain_from_noise():
    assert "beyond noise" in kblend.combine(pools.pool("regression")).summary.verdict
    assert "beyond" not in kblend.combine(pools.pool(models=1)).summary.verdict


def test_ablation_finds_the_models_that_count():
    oof, _, y, _ = pools.arrays("regression", rows=1500, models=2)
    noise = np.random.default_rng(1).normal(size=(2, 1500))
    oof |= {"echo": oof["m0"] + 0.3 * noise[0], "noise": 10 + noise[1]}
    ablation = kblend.inspect(kblend.Pool(oof=oof, y=y), ablation=True).ablation
    assert set(ablation.smallest.models) == {"m0", "m1"}
    assert ablation.without["m1"].loss > 3 * ablation.without["m1"].error
    assert abs(ablation.without["noise"].loss) < 0.002


def test_inspect_scores_each_fold_and_correlates_errors():
    oof, _, y, _ = pools.arrays("regression")
    found = kblend.inspect(kblend.Pool(oof=oof, y=y, folds=np.arange(400) % 4))
    assert found.fold_scores["m1"][2] == pytest.approx(sk.root_mean_squared_error(y[2::4], oof["m1"][2::4]))
    np.testing.assert_allclose(found.correlation, np.corrcoef(list(oof.values())))
    np.testing.assert_allclose(found.error_correlation, np.corrcoef([p - y for p in oof.values()]))
