import json
import os
from pathlib import Path

import pytest
from folders import contents, put

from kinema4d_ros.formats import outputs
from kinema4d_ros.formats.outputs import Output, OutputError, adding_to, claim_file


def output(folder, inputs=()):
    return Output(folder, "test", lambda _: (), inputs)


def write(folder, files, inputs=()):
    with output(folder, inputs).replacing() as scratch:
        for name, text in files.items():
            put(scratch / name, text)


def visible(folder):
    return {name: content.decode() for name, content in contents(folder).items() if name[0] != "."}


def test_a_result_is_replaced_whole_around_the_users_files(tmp_path):
    write(tmp_path, {"a": "1", "edited": "1", "sub/b": "1", "other/c": "1"})
    put(tmp_path / "sub/notes")
    put(tmp_path / "edited")
    write(tmp_path, {"a": "2"})
    assert visible(tmp_path) == {"a": "2", "edited": "mine", "sub/notes": "mine"}
    assert not (tmp_path / "other").exists()


def test_a_file_that_appears_during_the_run_is_not_overwritten(tmp_path):
    with pytest.raises(OutputError, match="move it away"), output(tmp_path).replacing() as scratch:
        put(scratch / "a", "ours")
        put(tmp_path / "a")
    assert contents(tmp_path) == {"a": b"mine"}


def test_a_run_that_stops_between_two_files_can_be_repeated(tmp_path, monkeypatch):
    write(tmp_path, {"a": "1", "b": "1"})
    move = outputs.move_file

    def move_only_a(source, target):
        if target.name != "a":
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "move_file", move_only_a)
        write(tmp_path, {"a": "2", "b": "2"})
    write(tmp_path, {"a": "3", "b": "3"})
    assert visible(tmp_path) == {"a": "3", "b": "3"}


def test_an_input_is_neither_removed_nor_changed(tmp_path):
    write(tmp_path, {"a": "1"})
    output(tmp_path, [tmp_path / "a"]).clear()
    with pytest.raises(OutputError, match="also an input"):
        write(tmp_path, {"a": "2"}, [tmp_path / "a"])
    assert visible(tmp_path) == {"a": "1"}


def test_nothing_is_removed_or_written_through_a_link_in_the_folder(tmp_path):
    write(out := tmp_path / "out", {"sub/a": "1", "b": "1"})
    for name in ("sub", "b"):
        (out / name).rename(tmp_path / name)
        (out / name).symlink_to(tmp_path / name)
    output(out).clear()
    for name in ("sub/a", "sub/new", "b"):
        with pytest.raises(OutputError):
            write(out, {name: "2"})
    assert ((out / "b").read_text(), contents(tmp_path / "sub")) == ("1", {"a": b"1"})


def test_a_manifest_reaches_nothing_outside_its_folder_and_a_damaged_one_vouches_for_nothing(tmp_path):
    write(out := tmp_path / "out", {"a": "mine"})
    outside, manifest = put(tmp_path / "a"), out / ".kinema4d-test.json"
    fields = json.loads(manifest.read_text())
    fields["files"] = dict.fromkeys(("../a", str(outside)), fields["files"]["a"])
    manifest.write_text(json.dumps(fields))
    output(out).clear()
    assert outside.exists()
    manifest.write_text("[]")
    with pytest.raises(OutputError, match="no manifest"):
        output(out).clear()


def test_a_log_is_part_of_the_result_even_if_its_run_fails(tmp_path):
    with pytest.raises(KeyboardInterrupt), output(tmp_path).logging_to(["log"]):
        put(tmp_path / "log", "why")
        raise KeyboardInterrupt
    output(tmp_path).claim(["log"])
    put(tmp_path / "log")
    with pytest.raises(OutputError, match="has changed"):
        output(tmp_path).claim(["log"])


def test_a_single_file_is_written_past_its_link_and_a_broken_link_or_a_pipe_is_refused(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "file")
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (link, pipe):
        with pytest.raises(OutputError):
            claim_file(path, "test", lambda _: True)
    put(tmp_path / "file")
    assert claim_file(link, "test", lambda _: True) == tmp_path / "file"


def test_a_read_only_folder_and_a_file_are_no_folder_to_write(tmp_path, monkeypatch):
    with pytest.raises(OutputError, match="is not a folder"):
        output(put(tmp_path / "file") / "below").claim([])
    # Root may write anywhere, so the mode alone would not do.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != tmp_path)
    with pytest.raises(OutputError, match="read-only"):
        output(tmp_path / "new/deeper").claim([])


def test_adding_is_refused_whole_if_one_file_differs(tmp_path):
    put(tmp_path / "b")
    with pytest.raises(OutputError), adding_to(tmp_path) as scratch:
        for name in "abc":
            put(scratch / name, "ours")
    assert contents(tmp_path) == {"b": b"mine"}
