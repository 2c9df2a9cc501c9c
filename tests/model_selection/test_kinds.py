"""A new kind of model needs one class: nothing else knows the kinds by name."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import skbert
from skbert.model_selection._fitters import Family, ProbeFitter
from skbert.model_selection._probes import Probe
from skbert.model_selection.kinds import KINDS, Kind

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


class Bayes(Kind):
    name = "bayes"

    @classmethod
    def describe(cls, params):
        return "naive Bayes on word counts"

    def score_all(self, encoder):
        context, model = self.context, make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.1))
        candidate = self.add(encoder, estimator=model, latency_ms=0.01, size_mb=1)
        fitter = ProbeFitter(Probe(model, [None]), context.inputs.X)
        family = Family(lambda: fitter, self.key_of(candidate))
        with context.attempting(candidate):
            self.record(candidate, context.fit_folds(family, 0, context.n_folds))


@pytest.mark.parametrize("time_limit", [None, 600])
def test_a_toy_kind_goes_through_the_search_the_report_and_saving(
    bert, demo, tmp_path, monkeypatch, time_limit
):
    X, y = demo.text[:240].tolist(), demo.label[:240].to_numpy()
    search = skbert.ModelSearchCV(
        [bert], kinds=["frozen", "bayes"], cv=FOLDS, time_limit=time_limit
    )
    with monkeypatch.context() as patch:
        patch.setitem(KINDS, Bayes.name, Bayes)
        search.fit(X, y)
    assert search.best_params_["kind"] == "bayes"
    plain = search.candidate(search.best_name_)
    assert search.best_score_ == pytest.approx(cross_val_score(plain, X, y, cv=FOLDS).mean())

    skbert.save(search, tmp_path / "search")
    loaded = skbert.load(tmp_path / "search")
    assert_allclose(loaded.predict_proba(X), plain.fit(X, y).predict_proba(X))
    assert loaded.cv_results_["params"] == search.cv_results_["params"]
    assert np.ma.allequal(loaded.cv_results_["param_layer"], search.cv_results_["param_layer"])

    for source in (loaded, json.loads(json.dumps(search.result()))):
        report = skbert.report(source, X, y)
        assert report.recommendation.startswith(f"Use {search.best_name_}: naive Bayes on word")
    report.write_html(tmp_path / "page.html")
    assert search.best_name_ in (tmp_path / "page.html").read_text()
    legend = skbert.plot.LeaderboardDisplay.from_search(search).ax_.get_legend()
    assert "bayes" in [text.get_text() for text in legend.get_texts()]


def test_only_a_kind_s_own_file_spells_its_name():
    source = Path(skbert.__file__).parent
    for package in ("model_selection", "reporting", "plot", "cli"):
        for path in (source / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text()))
            spelled = {node.value for node in nodes if isinstance(node, ast.Constant)} & {*KINDS}
            assert spelled <= {path.stem.removeprefix("_")}, path
