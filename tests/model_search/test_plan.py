"""The plan under a limit, on a clock that only planted costs move."""

import numpy as np
import pytest

import skbert
from skbert import ModelSearchCV
from skbert.exceptions import InputError, SkbertWarning
from skbert.model_search import _clock, _finish, _frozen, _ngrams, _plan, _tuned
from skbert.model_selection import FoldOutputs, TunedFitter
from skbert.neural import Pace
from skbert.training import Deadline
from tests.models import write_model

N_ROWS = 1000
RNG = np.random.default_rng(0)
Y = np.arange(N_ROWS) % 2
LUCK = RNG.random(N_ROWS)
# Words tell 70 % of the labels.
X = [f"{['train', 'door'][y ^ (RNG.random() > 0.7)]} {k}" for k, y in enumerate(Y)]
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


class World:
    """A tuned fold takes 1 s, and 40 s more a block. A block adds 1 ms to the latency."""

    def __init__(self):
        self.now, self.runs = 0.0, []
        self.accuracy = {0: 0.75, 1: 0.85, 2: 0.93, 3: 0.93, 4: 0.93}

    def monotonic(self):
        return self.now

    def tune(self, fitter, target, fold):
        (depth,), test = fitter.depths, fold[1]
        self.runs.append(depth)
        self.now += 1 + 40 * depth
        said = Y[test] ^ (LUCK[test] > self.accuracy[depth])
        return FoldOutputs(np.eye(2, dtype=np.float32)[said][None] * 3, 1 + 40 * depth)

    def refit(self, estimator, X, y, sample_weight):
        layers = [
            v
            for k, v in estimator.get_params().items()
            if k.endswith("estimator__layer") or k.endswith("second__layer")
        ]
        self.now += 50 * sum(layers)
        return estimator


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(_clock, "time", world)
    monkeypatch.setattr(TunedFitter, "outputs", lambda *arguments: world.tune(*arguments))
    monkeypatch.setattr(Pace, "seconds", lambda _, depth, n, *rest: 1 + depth * n / 20)
    monkeypatch.setattr(_tuned, "measure_pace", lambda *arguments: Pace(1, 1, 0, (0, 0)))
    monkeypatch.setattr(_tuned.TunedDepths, "_latency", lambda _, depth: 1.0 + depth)
    monkeypatch.setattr(_ngrams, "measure_latencies", lambda *arguments: [0.5])
    monkeypatch.setattr(
        _frozen, "measure_latencies", lambda models, *rest: 1.0 + np.arange(len(models))
    )
    monkeypatch.setattr(_finish, "fit_with_weights", world.refit)
    return world


def run(bert, **options):
    search = ModelSearchCV([bert], **{"kinds": ["ngrams", "tuned"], "cache": None} | options).fit(
        X, Y
    )
    return search, search.leaderboard().set_index(["kind", "layer"], drop=False)


@pytest.mark.parametrize(("limit", "layer"), [(30, 0), (120, 1), (300, 2), (600, 2), (3000, 2)])
def test_it_ends_in_time_with_the_cheapest_of_the_best_that_the_time_allows(
    world, bert, limit, layer
):
    search, table = run(bert, time_limit=limit)
    assert world.now <= limit
    assert (search.best_params_["layer"] or 0) == layer
    assert set(table.status[table.n_scored == 0].str.partition(":")[0]) <= {
        "out of time",
        "dropped",
    }


def test_a_candidate_with_fewer_folds_is_compared_on_its_own_rows(world, bert):
    search, table = run(bert, time_limit=270)
    winner, ngrams = table.iloc[0], table[table.kind == "ngrams"].iloc[0]
    tested = ~np.ma.getmaskarray(search.cv_predictions_)
    assert (winner.n_scored, ngrams.n_scored, tested.sum()) == (200, N_ROWS, 200)
    assert winner.score == pytest.approx((LUCK[tested] <= 0.93).mean())
    fitted = search.candidate(ngrams["name"]).fit(np.array(X)[~tested], Y[~tested])
    on_those_rows = fitted.score(np.array(X)[tested], Y[tested])
    assert ngrams.gap_to_best == pytest.approx(winner.score - on_those_rows)
    assert on_those_rows != pytest.approx(ngrams.score)


def test_only_contenders_get_more_folds(world, bert):
    run(bert, time_limit=5000)
    assert [world.runs.count(depth) for depth in range(5)] == [1, 1, 5, 0, 5]


def test_latency_and_tolerance_choose_a_faster_model(world, bert):
    search, table = run(bert, max_latency_ms=2.5)
    assert search.best_params_["layer"] == max(world.runs) == 1
    assert table.status["tuned", 2].startswith("dropped: slower")
    search, table = run(bert, tolerance=0.15)
    assert search.best_params_["layer"] == 1
    assert "within your tolerance" in skbert.report(search).recommendation


def test_too_short_a_limit_says_what_is_enough(world, bert, monkeypatch):
    monkeypatch.setattr(Pace, "seconds", lambda _, depth, n, *rest: 50 + depth * n / 20)
    with pytest.raises(InputError, match=r"30 s is too short.*needs about") as error:
        run(bert, time_limit=30, kinds=["tuned"])
    assert not world.runs
    assert (
        run(bert, time_limit=error.value.seconds, kinds=["tuned"])[0].best_params_["kind"]
        == "tuned"
    )


def test_a_refit_that_runs_late_gives_way_to_the_next_best(world, bert, monkeypatch):
    def refit(estimator, *rows):
        if estimator.get_params().get("estimator__layer") == 2:
            raise TimeoutError("The fit cannot end in time.")
        return estimator

    monkeypatch.setattr(_finish, "fit_with_weights", refit)
    with pytest.warns(SkbertWarning, match="refit failed: The fit cannot end in time"):
        search, _ = run(bert, time_limit=270)
    assert search.best_params_["layer"] == 1
    assert search.best_estimator_.estimator.callbacks is None


def test_when_frozen_layers_lead_the_other_encoders_come_before_tuning(
    world, bert, tmp_path, monkeypatch
):
    other, order = write_model(tmp_path / "other", num_hidden_layers=1, seed=1), []
    score = _frozen.FrozenLayers.score
    monkeypatch.setattr(
        _frozen.FrozenLayers, "score", lambda *a: order.append(list(world.runs)) or score(*a)
    )
    monkeypatch.setattr(_plan.Plan, "_words_matter_most", lambda *arguments: False)
    ModelSearchCV([bert, other], kinds=["frozen", "tuned"], cache=None, cv=2, time_limit=300).fit(
        X, Y
    )
    assert order == [[], [0]]
    assert len(world.runs) > 1


def test_a_deadline_ends_a_real_fit(bert, texts, labels):
    model = skbert.BertFineTuneClassifier(bert, layer=1, callbacks=[Deadline(0)])
    with pytest.raises(TimeoutError):
        model.fit(texts, labels)


def test_a_tie_by_a_wide_error_does_not_beat_a_better_and_faster_model(world, bert, monkeypatch):
    """Layer 0 has the top's errors and 6 more. Layer 1 has 8 more errors, but on other rows."""
    top, row = LUCK <= 0.8, np.argsort(np.argsort(LUCK))
    is_right = {0: top & (row >= 6), 1: (row < 1000 - top.sum()) ^ True, 2: top}
    is_right[1] &= row < 992
    monkeypatch.setattr(
        TunedFitter,
        "outputs",
        lambda fitter, target, fold: FoldOutputs(
            np.eye(2, dtype=np.float32)[(Y ^ ~is_right[min(fitter.depths[0], 2)])[fold[1]]][None], 1
        ),
    )
    search, table = run(bert, kinds=["tuned"], time_limit=None)
    assert table.tied_with_best["tuned"].sort_index().tolist()[:3] == [False, True, True]
    assert table.score["tuned", 0] > table.score["tuned", 1]
    assert search.best_params_["layer"] == 0
    assert "both worse and slower than this one" in skbert.report(search).recommendation
