from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline

from skbert import (
    BertFineTuneClassifier,
    BertLayerFeaturizer,
    DiscriminabilityScorer,
    LayerMixTransformer,
    LayerSearchCV,
    plot,
)
from tests.processes import run_python

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
# Drawing fails on the first if it is read as mathematics, and a legend would hide the second.
AWKWARD = [r"$\nosuch{$", "_private", "a_b$c$"]


@pytest.fixture(autouse=True)
def no_screen():
    mpl.use("agg")
    yield
    plt.close("all")


def legend_of(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_scores_of_both_kinds_of_search(bert, texts):
    y, folds, alphas = np.arange(40) % 2, StratifiedKFold(4), [0.1, 10.0]
    featurizer = BertLayerFeaturizer(bert)
    search = LayerSearchCV(featurizer, probe="ridge", alphas=alphas, cv=folds).fit(texts, y)
    display, summary = plot.LayerScoreDisplay.from_search(search), search.summary()
    assert_allclose(display.line_.get_xydata(), summary[["layer", "score"]])
    band = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((summary.score + summary.score_se).max())
    levels = [line.get_ydata()[0] for line in display.ax_.lines[1:]]
    assert levels == list(search.baselines_.values())
    assert legend_of(display)[-1] == f"chosen: layer {search.best_layer_}"
    assert display.ax_.get_ylabel() == "accuracy"
    other = plot.LayerScoreDisplay.from_search(search, metric="adjusted_balanced_accuracy")
    assert other.baselines == {}

    pipe = Pipeline([("bert", featurizer), ("clf", RidgeClassifier())])
    grid = {"bert__layer": [-1, 0, 1, 2, 3], "clf__alpha": alphas}
    grid = GridSearchCV(pipe, grid, cv=folds, scoring=["f1", "accuracy"], refit="accuracy")
    second = plot.LayerScoreDisplay.from_search(grid.fit(texts, y), name=AWKWARD[0], ax=display.ax_)
    assert_allclose(second.line_.get_xydata(), display.line_.get_xydata())
    assert second.line_.get_color() != display.line_.get_color()
    assert {"mean ± standard error", AWKWARD[0]} <= set(legend_of(second))
    assert len(legend_of(second)) == 6
    with pytest.raises(ValueError, match="param="):
        plot.LayerScoreDisplay.from_search(GridSearchCV(pipe, {"clf__alpha": [1]}).fit(texts, y))


@pytest.mark.parametrize("criterion", ["ratio", "silhouette", "knn"])
@pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
def test_distributions_by_layer(criterion):
    X, y = np.random.default_rng(0).normal(size=(60, 3, 4)), np.arange(60) % 2
    X[:, 1] = 1
    scorer = DiscriminabilityScorer(criterion, layers=[8, 0, 4]).fit(X, y)
    display = plot.DiscriminabilityDisplay.from_estimator(scorer)
    assert_allclose(display.line_.get_xydata(), np.c_[[0, 4, 8], scorer.score_[[1, 2, 0]]])
    flat = plot.DiscriminabilityDisplay.from_features(X[:, 0], y, criterion=criterion)
    assert_allclose(flat.line_.get_ydata(), scorer.score_[:1])
    with pytest.raises(ValueError, match="no value for each sample"):
        plot.DiscriminabilityDisplay.from_features(X, y, criterion="h_score")


def test_mix_weights_stand_at_their_layers(bert, texts):
    pipe = make_pipeline(BertLayerFeaturizer(bert, layer=[1, 4]), LayerMixTransformer([0.2, -0.8]))
    with pytest.raises(ValueError, match="no fitted mix"):
        plot.MixWeightsDisplay.from_estimator(pipe)
    (bars,) = plot.MixWeightsDisplay.from_estimator(pipe.fit(texts)).bars_
    assert_allclose(
        [(bar.get_center()[0], bar.get_height()) for bar in bars], [(1, 0.2), (4, -0.8)]
    )
    assert (
        legend_of(plot.MixWeightsDisplay({name: [1, 0] for name in AWKWARD}).plot())[:3] == AWKWARD
    )


def test_a_nets_mix_beside_the_users_own_line(bert, texts):
    net = BertFineTuneClassifier(bert, layer=2, mix="free", max_epochs=1).fit(texts, [0, 1] * 20)
    _, ax = plt.subplots()
    ax.plot([0, 1], label="mine")
    display = plot.MixWeightsDisplay.from_estimator(net, ax=ax)
    assert_allclose(display.bars_[0].datavalues, net.mix_weights_)
    assert legend_of(display) == ["mine", "weight", "an even mix"]
    ax.legend(loc="lower right")
    assert sorted(legend_of(display)) == ["an even mix", "mine", "weight"]


def test_each_analysis_is_drawn_on_the_given_axes_with_labels(bert, texts):
    words = ["the", "and", "you", "for"]
    calls = {
        plot.EmbeddingCorrelationsDisplay: ([], {"sample": 50, "log": True}),
        plot.NormByFrequencyDisplay: ([texts], {}),
        plot.LayerCorrelationsDisplay: (["the"], {"special_tokens": False}),
        plot.LayerCKADisplay: ([texts], {"pooling": "cls", "other": bert}),
        plot.AnisotropyDisplay: ([texts], {}),
        plot.AnalogyDisplay: ([[words]], {"max_k": 2000, "layers": ["table", 1]}),
        plot.NearestWordsDisplay: ([words], {"n_neighbors": 2}),
        plot.WordProjectionDisplay: ([words], {}),
    }
    drawn = {}
    for kind, (arguments, options) in calls.items():
        figure, ax = plt.subplots()
        drawn[kind] = display = kind.from_model(bert, *arguments, ax=ax, **options)
        figure.canvas.draw()
        assert (display.ax_, display.figure_) == (ax, figure)
        assert ax.get_xlabel()
        assert ax.get_ylabel()
    assert len(plt.get_fignums()) == len(calls)
    heat, analogies = drawn[plot.LayerCorrelationsDisplay], drawn[plot.AnalogyDisplay]
    histogram = drawn[plot.EmbeddingCorrelationsDisplay]
    assert_allclose(
        histogram.ax_.patches[0].get_data().values, histogram.correlations.histogram.share
    )
    norms, cone = drawn[plot.NormByFrequencyDisplay], drawn[plot.AnisotropyDisplay]
    assert_allclose(
        np.sort(norms.ax_.collections[0].get_offsets()[:, 1]), np.sort(norms.table.norm)
    )
    assert_allclose(cone.line_.get_ydata(), cone.cosines)
    assert_allclose(heat.im_.get_array(), heat.matrix)
    assert_allclose(analogies.lines_[1].get_ydata(), analogies.ranks.top_k(2000)[1])


@pytest.mark.parametrize("spread", [0, 0.01, 1])
def test_word_labels_stay_apart_and_stay_text(spread):
    names = [*AWKWARD, *(f"word{'s' * (k % 7)}{k}" for k in range(67))]
    points = np.random.default_rng(0).normal(size=(70, 2)) * spread
    points[:2] = [[-3, -3], [3, 3]]
    table = pd.DataFrame(points, index=names, columns=["x", "y"])
    table = table.assign(chosen=np.arange(70) < 3, near=np.resize(AWKWARD, 70))
    display = plot.WordProjectionDisplay(table).plot()
    display.figure_.set_size_inches(7, 5)
    assert legend_of(display) == AWKWARD
    assert [text.get_text() for text in display.texts_] == names
    boxes = [text.get_window_extent() for text in display.texts_]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(display.ax_.bbox.contains(*corner) for box in boxes for corner in box.corners())

    neighbors = pd.DataFrame({"word": AWKWARD, "neighbor": AWKWARD, "distance": [1, 2, 3]})
    assert legend_of(plot.NearestWordsDisplay(neighbors).plot()) == AWKWARD
    norms = pd.DataFrame({"count": [3, 2, 1], "norm": 1.0}, index=AWKWARD)
    assert legend_of(plot.NormByFrequencyDisplay(norms).plot())


def test_cost_joins_the_layers_that_beat_every_cheaper_one(bert, demo):
    display = plot.LayerCostDisplay([3, 0, 1, 2], [0.7, 0.5, 0.6, 0.55], [4e6, 1e6, 2e6, 3e6])
    figures = plt.get_fignums()
    assert display.to_svg() == display.to_svg()
    assert plt.get_fignums() == figures
    assert display.plot().frontier_.get_xydata().tolist() == [[1, 0.5], [2, 0.6], [4, 0.7]]
    search = LayerSearchCV(BertLayerFeaturizer(bert), probe="ridge", baselines=False, cv=2)
    drawn = plot.LayerCostDisplay.from_search(search.fit(demo.text, demo.label))
    assert drawn.frontier_.get_ydata()[-1] == search.best_score_
    search.set_params(featurizer="precomputed").fit(np.eye(8).reshape(8, 2, 4), [0, 1] * 4)
    with pytest.raises(ValueError, match="over texts"):
        plot.LayerCostDisplay.from_search(search)


def test_the_leaderboard_draws_every_kind_that_has_a_score():
    table = pd.DataFrame(
        {
            "name": ["a", "b", "c", "d"],
            "kind": ["ngrams", "toy", "toy", "failed"],
            "score": [0.6, 0.8, 0.7, np.nan],
            "std_error": 0.01,
            "latency_ms": [1, 2, 3, 4],
            "on_frontier": [True, True, False, False],
        }
    )
    display = plot.LeaderboardDisplay(table, chosen="b").plot()
    assert legend_of(display) == ["frontier", "ngrams", "toy", "chosen"]
    drawn = {dots.get_label(): dots.get_offsets().tolist() for dots in display.ax_.collections}
    assert drawn["toy"] == [[2, 0.8], [3, 0.7]]
    assert drawn["chosen"] == [[2, 0.8]]


@pytest.mark.slow
def test_without_matplotlib_the_error_names_the_install_command():
    code = """
        import sys, skbert.geometry
        sys.modules["matplotlib"] = None
        try:
            import skbert.plot
        except ImportError as error:
            print(error, "torch" in sys.modules)
    """
    assert run_python(code).endswith("pip install 'matplotlib>=3.10' False")
