"""What a search achieves under a time limit, on a clock that only planted costs move."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import skbert
from skbert import ModelSearchCV
from skbert.exceptions import InputError, SkbertWarning
from skbert.model_selection import _budget, _model_search, _vectors, _winner
from skbert.model_selection._abstention import WholeModelFitter
from skbert.model_selection._candidate import Candidate, Cost
from skbert.model_selection._fitters import FoldFit
from skbert.model_selection._leaderboard import Leaderboard
from skbert.model_selection._outlook import Step
from skbert.model_selection._plan import _choose
from skbert.model_selection.kinds import _ngrams, _tuned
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

    def is_right(self, depth):
        return self.accuracy[depth] >= LUCK

    def tune(self, fitter, target, folds):
        depth = fitter.estimator.layer
        for _, test in folds:
            self.runs.append(depth)
            self.now += 1 + 40 * depth
            said = (Y ^ ~self.is_right(depth))[test]
            outputs = [np.eye(2)[said] * 3, np.zeros((len(test), 2))]
            yield FoldFit.of_raw_outputs(outputs, target, 1 + 40 * depth)

    def refit(self, estimator, X, y, sample_weight, unlabelled):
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
    monkeypatch.setattr(_budget, "time", world)
    monkeypatch.setattr(WholeModelFitter, "fit_folds", lambda *arguments: world.tune(*arguments))
    monkeypatch.setattr(Pace, "seconds", lambda _, depth, n, *rest: 1 + depth * n / 20)
    monkeypatch.setattr(_tuned, "measure_pace", lambda *arguments: Pace(1, 1, 0, (0, 0)))
    monkeypatch.setattr(_tuned.Tuned, "_latency", lambda _, candidate: 1.0 + candidate.layer)
    monkeypatch.setattr(_ngrams, "measure_latencies", lambda *arguments: [0.5])
    monkeypatch.setattr(_vectors, "measure_latencies", lambda *arguments: [1.0, 5.0])
    monkeypatch.setattr(_model_search, "_MAX_ROWS_FOR_LOG_LOSS", 0)  # the world plants accuracies
    monkeypatch.setattr(_winner, "fit_with_weights", world.refit)
    monkeypatch.setattr(_model_search, "add_rule", lambda *arguments: None)  # nothing is fitted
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
    reasons = {status.partition(":")[0] for status in table.status[table.n_scored == 0]}
    assert reasons <= {"out of time", "dropped"}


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


@pytest.mark.parametrize("limit", [60, 150, 400])
def test_no_candidate_is_judged_on_a_handful_of_rows(world, bert, limit):
    folds = [(np.arange(800), np.arange(start, start + 40)) for start in range(800, 1000, 40)]
    _, table = run(bert, time_limit=limit, cv=folds)
    tuned = table[(table.kind == "tuned") & (table.n_scored > 0)]
    assert world.now <= limit
    assert tuned.n_scored.min() >= 120


def test_with_ample_time_the_winner_has_all_folds_and_little_goes_to_clear_losers(world, bert):
    search, table = run(bert, time_limit=5000)
    assert search.best_params_["layer"] == 2
    assert table.n_scored["tuned", 2] == N_ROWS
    on_losers = sum(1 + 40 * depth for depth in world.runs if world.accuracy[depth] < 0.9)
    assert on_losers < 0.01 * 5000
    assert world.runs.count(1) == 1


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

    monkeypatch.setattr(_winner, "fit_with_weights", refit)
    with pytest.warns(SkbertWarning, match="refit failed: The fit cannot end in time"):
        search, _ = run(bert, time_limit=270)
    assert search.best_params_["layer"] == 1
    assert search.best_estimator_.estimator.callbacks is None


def test_a_better_second_encoder_is_found_and_its_best_layer_is_tuned(
    world, bert, tmp_path, monkeypatch
):
    other = write_model(tmp_path / "other", num_hidden_layers=1, seed=1, hidden_size=48)
    layers = {}

    def encode(self, encoder, asked):
        """Only the other encoder's top layer is as good as 0.98. The first one's rise to 0.8."""
        layers.update({k: 0.98 if encoder.name == "other" and k else 0.6 + k / 20 for k in asked})
        said = {k: Y ^ (layers[k] < LUCK) for k in asked}
        return {k: np.eye(2, dtype=np.float32)[said[k]] for k in asked}

    monkeypatch.setattr(_vectors.Vectors, "_encode", encode)
    search = ModelSearchCV([bert, other], kinds=["frozen", "tuned"], cache=None, time_limit=300)
    assert search.fit(X, Y).best_name_ == "frozen/other/1"
    assert world.now <= 300
    assert search.leaderboard().set_index("name").n_scored["tuned/other/1"] > 0


def test_a_deadline_ends_a_real_fit(bert, texts, labels):
    model = skbert.BertFineTuneClassifier(bert, layer=1, callbacks=[Deadline(0)])
    with pytest.raises(TimeoutError):
        model.fit(texts, labels)


def test_a_tie_by_a_wide_error_does_not_beat_a_better_and_faster_model(world, bert):
    """Layer 0 has the top's errors and 6 more. Layer 1 has 8 more errors, but on other rows."""
    top, row = LUCK <= 0.8, np.argsort(np.argsort(LUCK))
    is_right = {0: top & (row >= 6), 1: (row < 1000 - top.sum()) ^ True, 2: top}
    is_right[1] &= row < 992
    world.is_right = lambda depth: is_right[min(depth, 2)]
    search, table = run(bert, kinds=["tuned"], time_limit=None)
    assert table.tied_with_best["tuned"].sort_index().tolist()[:3] == [False, True, True]
    assert table.score["tuned", 0] > table.score["tuned", 1]
    assert search.best_params_["layer"] == 0
    assert "both worse and slower than this one" in skbert.report(search).recommendation


@pytest.mark.parametrize("n_folds", [5, 1])
def test_the_noise_of_few_folds_does_not_make_a_tie(n_folds):
    """The gap is 0.01, and then 0.015. Its error is 0.012 on five folds, and so 0.027 on one."""

    def candidate(name, score, n_folds, latency):
        noise = np.array([1, -1]) * 0.012 * (name == "fast")
        result = SimpleNamespace(
            folds=[None] * n_folds,
            score=score,
            score_on=lambda n: score,
            jackknife=lambda n: score + noise * math.sqrt(5 / n),
        )
        return Candidate(name, {"kind": "tuned"}, None, Cost(latency_ms=latency), result=result)

    board = Leaderboard(("tuned",), math.inf, 0, uses_latency=True, uses_log_loss=False)
    board.add(candidate("top", 0.8, 5, 9))
    fast = board.add(candidate("fast", 0.79, n_folds, 1))
    assert board.choose(board.eligible()).name == "fast"
    fast.result.score, fast.result.score_on = 0.785, lambda n: 0.785
    assert board.choose(board.eligible()).name == "top"


def test_a_long_step_waits_for_trivial_ones():
    outlook = SimpleNamespace(spare_seconds=500, winner=True, seconds_for=lambda step: step.seconds)
    context = SimpleNamespace(budget=SimpleNamespace(is_limited=True, limit=600))
    probe, short, long = (Step(None, None, *each) for each in [(0.001, 1), (0.2, 30), (0.2, 200)])
    assert _choose([probe, short], outlook, context) is short
    assert _choose([probe, long], outlook, context) is probe
    outlook.spare_seconds = 200.5
    assert _choose([probe, long], outlook, context) is long


def test_more_time_is_advised_only_for_a_candidate_that_could_win(world, bert):
    assert "no time for" in skbert.report(run(bert, time_limit=120)[0]).recommendation
    world.accuracy = {0: 0.55, 1: 0.5, 2: 0.5, 3: 0.5, 4: 0.5}
    search, table = run(bert, time_limit=400)
    assert table.status["tuned", 4] == "dropped: it is unlikely to win"
    assert "no time for" not in skbert.report(search).recommendation


@pytest.mark.parametrize(
    ("limit", "probe", "tolerance"),
    [(1e4, "LinearSVC", 0.1), (200, "LinearSVC", 1.0), (50, "ClassMeansClassifier", None)],
)
def test_short_of_time_n_grams_get_a_cheaper_solver(
    world, bert, monkeypatch, limit, probe, tolerance
):
    monkeypatch.setattr(_ngrams.Ngrams, "_time_one_fit", lambda *arguments: (0.0, 100.0))
    search, table = run(bert, time_limit=limit, kinds=["ngrams"])
    linear = search.best_estimator_.estimator["probe"]
    assert (type(linear).__name__, getattr(linear, "tol", None)) == (probe, tolerance)
    assert table.score.iloc[0] > 0.65
