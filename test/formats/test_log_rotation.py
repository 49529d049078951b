from cells import observe, path, probe
from folders import contents, put, writable_copy

from kinema4d_ros import Settings, Verdict
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.formats import check_log
from kinema4d_ros.formats.check_log import log_check
from kinema4d_ros.formats.check_record import CheckRecord

PLAN = path((0, 0, 0.2))


def log(folder, most_mb):
    """Returns the new entry."""
    before = set(folder.iterdir())
    check = CheckRecord(PLAN.digest, Settings())
    log_check(folder, most_mb, probe(), observe(), PLAN, PlanningScene(), check, Verdict(()))
    (entry,) = set(folder.iterdir()) - before
    return entry


def test_rotation_removes_whatever_it_wrote_and_nothing_else(tmp_path, monkeypatch):
    write_capture = check_log.write_capture

    def with_a_further_file(folder, *rest):
        write_capture(folder, *rest)
        put(folder / "further/file.yaml", "ours")

    monkeypatch.setattr(check_log, "write_capture", with_a_further_file)
    plain, noted, edited = (log(tmp_path, 100) for _ in range(3))
    put(noted / "notes.txt")
    put(noted / "replay/verdict.json")
    put(edited / "plan.yaml")
    lookalike = put(tmp_path / "20200101T000000.000000Z_safe/verdict.json")
    newest = log(tmp_path, 0)
    assert not plain.exists() and lookalike.exists() and (newest / "verdict.json").exists()
    assert contents(noted) == {"notes.txt": b"mine", "replay/verdict.json": b"mine"}
    assert [(file.name, file.read_text()) for file in edited.glob("[a-z]*")] == [("plan.yaml", "mine")]


def test_a_users_large_file_does_not_push_entries_out(tmp_path):
    first, second = log(tmp_path, 100), log(tmp_path, 100)
    size = sum(map(len, contents(first).values()))
    put(second / "video.mp4", "x" * 5 * size)
    log(tmp_path, 3.5 * size / 1e6)
    assert first.exists()
    log(tmp_path, 3.5 * size / 1e6)
    assert (first.exists(), (second / "verdict.json").exists()) == (False, True)


def test_a_released_entry_is_rotated_but_not_its_notes_nor_one_behind_a_link(data, tmp_path):
    released = next((data / "released_fc97d84/check_log").iterdir())
    entry, kept = (writable_copy(released, tmp_path / name) for name in (f"log/{released.name}", "kept"))
    put(entry / "notes.txt")
    (tmp_path / "log/20200101T000000.000000Z_safe").symlink_to(kept)
    log(tmp_path / "log", 0)
    assert (contents(entry), contents(kept)) == ({"notes.txt": b"mine"}, contents(released))
