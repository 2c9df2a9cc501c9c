import re
import threading

import pytest

from skbert import ModelSearchCV
from skbert.model_selection import _progress
from skbert.model_selection._budget import Budget


@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_each_candidate_has_one_line(bert, texts, labels, capsys):
    search = ModelSearchCV([bert], kinds=["ngrams", "frozen"], time_limit=None, cv=2, verbose=True)
    search.fit(texts, labels)
    names = re.findall(r" ms  (\S+)", capsys.readouterr().err)
    assert names[0].startswith("ngrams/")
    assert sorted(names) == sorted(search.leaderboard().name)


def test_long_work_is_named_meanwhile(monkeypatch):
    monkeypatch.setattr(_progress, "_MAX_SILENCE", 0.02)
    progress, said, has_spoken = _progress.Progress(True, Budget(None)), [], threading.Event()
    monkeypatch.setattr(progress, "say", lambda text: (said.append(text), has_spoken.set()))
    progress.doing, before = "tuning tuned/bert/2", threading.active_count()
    with progress.never_silent():
        assert has_spoken.wait(60)
    assert said[0].strip() == "still tuning tuned/bert/2"
    assert threading.active_count() == before
