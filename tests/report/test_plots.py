import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import kblend
from kblend.report.chart import Chart
from kblend.report.plots import PLOTS, available


def row_names(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_data()


@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ("binary", "weights scores candidates folds sizes correlation distributions calibration"),
        ("grades", "weights scores candidates folds sizes correlation distributions residuals"),
        ("search", "weights scores candidates folds sizes correlation distributions calibration search"),
        ("scores", "weights correlation distributions"),
        ("lists", "weights correlation"),
        ("inspect", "scores ablation sizes correlation errors distributions"),
    ],
)
def test_a_result_offers_the_plots_that_it_has_data_for(result, case, kinds):
    assert available(result(case)) == kinds.split()


@pytest.mark.parametrize("kind", ["residuals", "nonsense"])
def test_a_missing_plot_lists_the_others(loaded, kind):
    with pytest.raises(
        kblend.KblendError, match=f"{kind}.*Choose from: weights, scores, candidates, folds.$"
    ):
        loaded.plot(kind)


def test_a_misspelt_plot_gets_a_suggestion(loaded):
    with pytest.raises(kblend.KblendError, match="Did you mean weights"):
        loaded.plot("weigths")


def test_bars_and_dots_are_the_models_weights_and_scores(result):
    blend = result("binary")
    left, right = blend.plot().axes
    scores = {model.name: model.score for model in blend.summary.models}
    names = row_names(left)
    assert names == sorted(scores, key=scores.get, reverse=True)
    assert [bar.get_width() for bar in right.patches] == [blend.weights[name] for name in names]
    assert list(left.lines[0].get_xdata()) == [scores[name] for name in names]


def test_of_300_models_the_heaviest_are_named(pool_of):
    names = [f"m{at}" for at in range(300)]
    blend = kblend.combine(pool_of("regression", names), method="mean", weights=list(range(1, 301)))
    axes = blend.plot().axes[0]
    assert set(row_names(axes)) >= {blend.summary.best_model, *names[-24:]}
    assert axes.get_title("left") == "25 of 300 models"


def test_the_map_puts_like_models_together():
    rng = np.random.default_rng(0)
    families = rng.random((2, 200))
    pool = kblend.Pool(
        test={name: families[at % 2] + rng.random(200) / 5 for at, name in enumerate("abcdef")}
    )
    order = "".join(row_names(kblend.inspect(pool).plot().axes[0]))
    assert {frozenset(order[:3]), frozenset(order[3:])} == {frozenset("ace"), frozenset("bdf")}


@pytest.mark.parametrize("power", [1, 2])
def test_calibration_shows_the_true_rates(power):
    rng = np.random.default_rng(0)
    said = rng.random(40_000)
    pool = kblend.Pool(oof={"a": said}, y=(rng.random(len(said)) < said**power).astype(int))
    x, y = line(kblend.combine(pool, method="mean").plot("calibration").axes[0], "blend, held out")
    np.testing.assert_allclose(y, x**power, atol=0.03)


def test_residuals_show_a_bias_on_the_rows_scored_by_time():
    y = np.random.default_rng(0).normal(size=2000)
    pool = kblend.Pool(oof={"a": y * 0.8}, y=y, time=np.arange(2000))
    x, mean = line(kblend.combine(pool, method="mean").plot("residuals").axes[0], "mean residual")
    np.testing.assert_allclose(mean, x / 4, atol=1e-4)


def test_the_search_history_ends_at_the_best_trial(result):
    blend = result("search")
    trials, best = line(blend.plot("search").axes[0], "best so far")
    assert (len(trials), best[-1]) == (8, blend.study.best_value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["weights", "folds", "correlation", "distributions"])
def test_awkward_names_draw_without_a_warning(result, kind):
    figure, image = result("awkward").plot(kind), io.BytesIO()
    figure.savefig(image, format="png", dpi=40)
    assert isinstance(figure, Figure) and image.getvalue().startswith(b"\x89PNG")


def test_shortened_names_stay_distinct():
    names = [
        "x",
        *(f"{start}{'-' * 30}{middle}{'-' * 30}" for start in "ab" for middle in "12"),
        "模型一",
        "模型二",
    ]
    labels = Chart().labels(names)
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= 30


def test_plotting_leaves_the_user_s_settings(result):
    with matplotlib.rc_context({"font.size": 17}):
        before = matplotlib.rcParams.copy()
        result("binary").plot()
        assert {
            key for key in before if key != "backend" and before[key] != matplotlib.rcParams[key]
        } == set()


def test_plotting_does_not_start_pyplot(tmp_path):
    script = (
        "import sys, kblend\n"
        "blend = kblend.combine(kblend.Pool(test={'a': [0.1, 0.5, 0.7], 'b': [0.2, 0.3, 0.9]}))\n"
        "blend.plot()._repr_png_(), blend.report('r.html')\n"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr


def test_every_plot_is_documented(request):
    docs = (request.config.rootpath / "docs" / "report.md").read_text("utf-8")
    assert [kind for kind in PLOTS if f"| `{kind}` |" not in docs] == []
