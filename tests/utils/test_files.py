"""What a killed write leaves is cleared by the next one, and a live writer's file is not."""

import errno
from pathlib import Path

import pytest
from filelock import FileLock

from skbert.utils.files import check_writable, remove_abandoned, written_whole
from tests.processes import start_python

WRITE = """
    import sys, time
    from skbert.utils.files import written_whole
    with written_whole(sys.argv[1]) as file:
        file.write(b"half")
        print("writing", flush=True)
        time.sleep(100)
"""


def write(path):
    with written_whole(path) as file:
        file.write(b"whole")
    return {item.name for item in path.parent.iterdir()}


def test_a_part_stays_just_as_long_as_its_writer(tmp_path):
    (tmp_path / "old").write_text("old")
    with start_python(WRITE, tmp_path / "old") as process:
        try:
            assert process.stdout.readline() == "writing\n"
            (part,) = tmp_path.glob(".skbert-*.part")
            assert write(tmp_path / "new") == {"old", "new", part.name}
        finally:
            process.kill()
    assert part.exists()
    assert write(tmp_path / "new") == {"old", "new"}
    assert (tmp_path / "old").read_text() == "old"


def test_two_writers_in_one_process(tmp_path):
    with written_whole(tmp_path / "outer") as file:
        file.write(b"outer")
        write(tmp_path / "inner")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "outer": "outer",
        "inner": "whole",
    }


def test_a_staged_folder_is_cleared_and_nothing_of_the_users(tmp_path):
    staged, link = (tmp_path / f".skbert-{digit * 16}.part" for digit in "01")
    for folder in (staged, tmp_path / "mine"):
        folder.mkdir()
        (folder / "weights").touch()
    link.symlink_to(tmp_path / "mine")
    (tmp_path / ".skbert-notes.part").touch()
    assert write(tmp_path / "new") == {"new", "mine", link.name, ".skbert-notes.part"}
    assert (tmp_path / "mine/weights").exists()


def test_a_bare_file_that_an_earlier_release_left_is_cleared(tmp_path):
    (tmp_path / f".skbert-{'0' * 16}.part").write_text("half")
    assert write(tmp_path / "new") == {"new"}


def test_a_write_survives_a_cleanup_before_it_has_its_lock(tmp_path, monkeypatch):
    def clean_up_first(lock):
        monkeypatch.undo()
        remove_abandoned(tmp_path)
        assert not list(tmp_path.iterdir())
        return lock.acquire()

    monkeypatch.setattr(FileLock, "acquire", clean_up_first)
    assert write(tmp_path / "new") == {"new"}
    assert (tmp_path / "new").read_text() == "whole"


def test_without_locks_files_are_written_and_no_writer_is_disturbed(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    with written_whole(tmp_path / "outer") as file:
        file.write(b"outer")
        write(tmp_path / "inner")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "outer": "outer",
        "inner": "whole",
    }


def test_a_file_that_windows_will_not_replace(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(13, "Access is denied")

    (tmp_path / "open").write_text("old")
    check_writable(tmp_path / "open")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match=r"Access is denied\. Close any program"):
        write(tmp_path / "open")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"open": "old"}
