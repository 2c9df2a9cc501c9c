"""From a review sheet to a refit, on a table of tickets."""

import pandas as pd
import pytest

import skbert
from tests.models import TINY
from tests.tickets import tickets
from tests.topics import OFF_TOPIC

READ = ["--text", "summary", "--text", "description", "--label", "team", "--feature", "reporter"]


@pytest.fixture
def fitted(command):
    table = tickets(200).query("team != 'planning'").reset_index(drop=True)
    table.loc[3, ["summary", "reporter", "team"]] = "=1+1 my door", "Ann", "coffee"
    table.loc[100:, "team"] = None
    table.loc[1, "description"] = "two\nlines"
    table.to_csv("tickets.csv", index=False)
    options = ["--kinds", "ngrams", "--model", TINY, "--target-accuracy", 0.8, "--save", "m.skbert"]

    def fit(review):
        outcome = command("fit", "tickets.csv", *READ, *options, "--review", review)
        assert outcome.status == 0, outcome.err
        return outcome

    return table, fit


@pytest.mark.parametrize("name", ["review.xlsx", "review.csv"])
def test_the_review_sheet_has_both_lists_with_the_files_lines(fitted, name):
    table, fit = fitted
    assert "to check and" in fit(name).err
    sheet = pd.read_excel(name, engine="calamine") if name.endswith("xlsx") else pd.read_csv(name)
    to_check, to_label = (sheet[sheet.task == task] for task in ("check the label", "add a label"))
    row = to_check[to_check.line == 6].iloc[0]  # after the header, and a cell of two lines
    assert (row.label, row.predicted) == ("coffee", "door")
    assert row.text == ("=1+1 my door" if name.endswith("xlsx") else "'=1+1 my door")
    assert len(to_label) == len(table) - 100
    assert to_label.label.isna().all()
    for row in to_label.itertuples():
        assert row.text.startswith(table.summary[row.line - 3])


def test_predict_gives_reasons_and_words(fitted, command):
    fitted[1]("review.csv")
    rows = {
        "summary": ["it is not my a coffee", OFF_TOPIC[0], ""],
        "description": ["we you to in of the", "", ""],
        "reporter": "Bo",
    }
    pd.DataFrame(rows).to_csv("new.csv", index=False)
    assert command("predict", "m.skbert", "new.csv", "--explain", "--output", "out.csv").status == 0
    found = pd.read_csv("out.csv", keep_default_na=False)
    assert found.abstain_reason.tolist() == ["", "off_topic", ""]
    assert found.explanation[0].startswith("coffee")
    assert found.prediction[1]


def test_refit_learns_a_new_class_and_compares(fitted, command):
    fitted[1]("review.csv")
    for name, seed in (("all.csv", 0), ("test.csv", 1)):
        table = tickets(200, seed).query("team != 'planning'")
        table.loc[table.urgent, "summary"] = table.summary + " fire"
        table.assign(team=table.team.mask(table.urgent, "alarm")).to_csv(name, index=False)
    refit = ["refit", "m.skbert", "all.csv", "--save", "new.skbert", "--test", "test.csv"]
    found = command(*refit, "--json").json
    assert found["new_classes"] == ["alarm"]
    assert found["new"]["scores"]["accuracy"] > found["old"]["scores"]["accuracy"] + 0.15
    assert found["new"]["target_accuracy"] == 0.8
    old, new = skbert.load("m.skbert"), skbert.load("new.skbert")
    assert skbert.metadata_of(new) == skbert.metadata_of(old)
    out = command(*refit, "--time", "date", "--target-accuracy", 0.7).out
    assert "New classes: ['alarm']" in out
    assert "change" in out
    assert "To be 70% right" in out


def test_refit_names_each_files_own_lines(fitted, command):
    table, fit = fitted
    fit("review.csv")
    tickets(20, seed=1).query("team != 'planning'").to_csv("test.csv", index=False)
    outcome = command("refit", "m.skbert", "tickets.csv", "--save", "new", "--test", "test.csv")
    assert outcome.status == 0, outcome.err
    assert (
        f"Left out {len(table) - 100} of {len(table)} rows with no label (line 103," in outcome.err
    )


def test_mistakes_cost_no_training(fitted, command, tmp_path):
    fitted[1]("review.csv")
    refit = ["refit", "m.skbert", "tickets.csv", "--save"]
    assert "would be overwritten" in command(*refit, "m.skbert").err
    assert command(*refit, "new.skbert", "--test", "missing.csv").status == 1
    assert not (tmp_path / "new.skbert").exists()
    assert "would be overwritten" in command("fit", "tickets.csv", "--review", "tickets.csv").err
    assert "Cannot write .ods" in command("fit", "tickets.csv", "--review", "r.ods").err
