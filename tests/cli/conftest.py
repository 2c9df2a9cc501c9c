import json
from typing import NamedTuple

import pytest

from skbert.cache import _stores
from skbert.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Run the command in an empty folder, with a user's cache folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_stores.platformdirs, "user_cache_path", lambda name: tmp_path / "home")

    def run(*arguments):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def data(demo, tmp_path):
    """120 labelled texts, which are also in data.csv."""
    table = demo[:120].assign(user=[f"u{k % 7}" for k in range(120)])
    table.to_csv(tmp_path / "data.csv", index=False)
    return table


@pytest.fixture
def search(command, bert, data):
    return lambda *options, file="data.csv": command(
        "search", file, "--model", bert, "--cv", 3, *options
    )
