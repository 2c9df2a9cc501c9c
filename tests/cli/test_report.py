"""The report, as Chromium shows it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import confusion_matrix

from skbert.reporting import _layers_page

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")

MARKUP = "</td><script>document.title='ran'</script><img src=x onerror=alert(1)> {{ 7*7 }} $^$"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *offline])


@pytest.fixture
def show(browser, search, command):
    """Write a report and open it. It must ask for nothing, and cause no complaint."""
    page, events = browser.new_page(viewport={"width": 380, "height": 800}), []
    page.on("request", lambda request: events.append(request.url))
    for name in ("console", "pageerror", "dialog"):
        page.on(name, events.append)

    def run(*options, file="data.csv", using=None):
        options = "--json", "--report", "report.html", *options
        result = (command(*using, *options) if using else search(*options, file=file)).json
        address = Path("report.html").resolve().as_uri()
        events.clear()
        page.goto(address)
        assert events == [address]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page, result

    yield run
    page.close()


def rows_of(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{table} tbody tr").evaluate_all(script)


def reproduce(page, result):
    names = {}
    exec(page.locator("#code").text_content(), names)
    assert names["search"].summary().score.tolist() == [row["score"] for row in result["layers"]]
    return names["search"], names["table"]


def test_every_part_is_there_and_right(show, data):
    page, result = show("--group", "user", "--scoring", "f1_macro", "--pooling", "max")
    assert page.locator("img").count() == 5
    assert page.locator("#recommendation p").all_text_contents() == result["recommendation"]
    assert page.locator("#warnings li").all_text_contents() == result["warnings"]
    assert [row[1] for row in rows_of(page, "#layers")] == [
        f"{row['score']:.3f}" for row in result["layers"]
    ]
    assert result["revision"] in page.locator("#versions").text_content()
    search, _ = reproduce(page, result)
    counts = [[int(cell) for cell in row[1:]] for row in rows_of(page, "#confusion")]
    assert counts == confusion_matrix(data.label, search.cv_predictions_).tolist()
    examples = rows_of(page, "#examples")
    assert len(examples) == 15
    for number, text, label, predicted, *_ in examples:
        row = int(number) - 2
        assert [text, label, predicted] == [
            data.text[row],
            data.label[row],
            search.cv_predictions_[row],
        ]


def test_users_text_stays_text(show, data):
    labels = ["<b>bold</b>", "<B>bold</B>", "$x_{$ 你好"]
    table = data.assign(text=MARKUP + data.text, label=labels * 40)
    column, name = "');raise Exception#</code><i>", "<u>'\".csv"
    table.rename(columns={"label": column}).to_csv(name, index=False)
    page, result = show("--label", column, file=name)
    assert page.title() == f"skbert: {name}"
    assert page.locator("script, b, i, u, [onerror]").count() == 0
    assert all(row[1].startswith(MARKUP) for row in rows_of(page, "#examples"))
    assert [row[0] for row in rows_of(page, "#confusion")] == sorted(labels)
    assert "'<b>bold</b>' (40)" in page.locator("#warnings").text_content()
    reproduce(page, result)


def test_a_regression_lists_its_largest_errors(show, data):
    data.assign(label=data.text.str.len() / 8).to_csv("data.csv", index=False, sep=";", decimal=",")
    page, result = show("--layers", "2")
    search, table = reproduce(page, result)
    worst = np.abs(search.cv_predictions_ - table.label).argmax()
    assert rows_of(page, "#examples")[0][1] == data.text[worst]


def test_many_rows_and_many_classes(show, data, monkeypatch):
    monkeypatch.setattr(_layers_page, "_MAX_ROWS", 90)
    monkeypatch.setattr(_layers_page, "_MIN_ROWS_PER_CLASS", 2)
    data.assign(label=np.arange(120) % 30).to_csv("data.csv", index=False)
    page, result = show("--probe", "ridge")
    assert "Measured on a random 90 of the rows" in page.content()
    assert len(rows_of(page, "#confusion")) == 25
    assert all(text == data.text[int(row) - 2] for row, text, *_ in rows_of(page, "#examples"))
    reproduce(page, result)


def test_the_pages_of_fit_and_evaluate_show_planted_wrong_labels_as_text(show, bert):
    words = np.arange(150) % 3
    names = np.array(["train", "door", MARKUP])
    texts = [
        f"{['train', 'door', 'coffee'][w]} number {k} {MARKUP * (k % 7 == 0)}"
        for k, w in enumerate(words)
    ]
    table = pd.DataFrame(
        {"text": texts, "label": names[(words + np.isin(np.arange(150), [7, 60])) % 3]}
    )
    table.to_csv("planted.csv", index=False)
    fit = [
        "fit",
        "planted.csv",
        "--model",
        bert,
        "--kinds",
        "ngrams,frozen",
        "--cv",
        3,
        "--max-latency",
        500,
    ]
    page, result = show("--save", "model.skbert", using=fit)
    assert page.locator("img").count() == 3
    assert page.locator("#leaderboard .chosen td").first.inner_text() == result["best_name"]
    assert page.locator("#leaderboard tbody tr").count() == len(result["leaderboard"]) == 6
    assert sorted(page.locator("#examples tbody td:first-child").all_inner_texts()[:2]) == [
        "62",
        "9",
    ]
    assert MARKUP in page.locator("#examples").inner_text()
    namespace = {}
    exec(page.locator("#code").inner_text(), namespace)
    assert namespace["search"].leaderboard().score[0] == pytest.approx(
        result["leaderboard"][0]["score"]
    )
    page, result = show(using=["evaluate", "model.skbert", "planted.csv"])
    assert page.locator("img").count() == 2
    assert f"{result['scores']['accuracy']:.4g}" in page.locator("#scores").inner_text()
    assert "trained on 150 of these 150" in page.locator("#warnings").inner_text()
