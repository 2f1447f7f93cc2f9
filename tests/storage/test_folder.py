import errno
import fcntl
import shutil
import threading
import time

import pytest

from cluster.servers import s3_server
from decode_ray.errors import RunError, UserError
from decode_ray.storage import lock
from decode_ray.storage.folder import Folder


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS's weed")
    with s3_server(tmp_path_factory.mktemp("s3")) as uri:
        yield uri


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    return Folder.for_output(
        tmp_path / "a b" if request.param == "disk" else f"{request.getfixturevalue('bucket')}/{tmp_path.name}"
    )


def test_files_come_and_go(folder):
    assert folder.sizes() == {}
    folder.write("train/one", b"123")
    folder.write_json("plan.json", {"a": 1})
    folder.write(".hidden", b"")
    assert folder.sizes() == {"train/one": 3, "plan.json": 13}
    assert (folder.read_json("plan.json"), (folder / "train").read("one")) == ({"a": 1}, b"123")
    folder.remove_tree("train")
    folder.remove("plan.json")
    folder.remove("plan.json")
    assert folder.sizes() == {}
    with pytest.raises(UserError, match="cannot read"):
        folder.read("plan.json")


@pytest.mark.parametrize("lag_s", [0, 1.5])
def test_one_run_holds_a_folder_at_a_time_even_if_the_other_writes_slowly(folder, lag_s, monkeypatch):
    monkeypatch.setattr(lock, "_BEAT_S", 0.2)
    with lock.locked(folder), pytest.raises(UserError, match="another run"), lock.locked(folder):
        pass
    together, outcomes, lags_s, write = threading.Barrier(2), [], iter([lag_s]), Folder.write
    monkeypatch.setattr(Folder, "write", lambda *arguments: (time.sleep(next(lags_s, 0)), write(*arguments)))

    def contend():
        together.wait()
        try:
            with lock.locked(folder):
                outcomes.append("won")
                together.wait(20)
        except UserError:
            outcomes.append("refused")
            together.wait(20)

    threads = [threading.Thread(target=contend) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["refused", "won"]
    assert folder.names() == []


def test_a_dead_runs_lock_lapses(folder, monkeypatch):
    monkeypatch.setattr(lock, "_STALE_S", 2)
    folder.write(".decode-ray.lock", b"a run that was killed")
    with lock.locked(folder):
        folder.write("result", b"1")
    assert folder.sizes() == {"result": 1}


def test_other_schemes_are_refused():
    with pytest.raises(UserError, match="neither a path nor an s3"):
        Folder.at("https://example.org/data")


def test_a_lock_leaves_nothing_behind_and_only_our_own_leftovers_are_swept(tmp_path):
    theirs, ours = tmp_path / ".partial-download", tmp_path / f".partial-{'0f' * 16}"
    for file in (theirs, ours):
        file.touch()
    with lock.locked(Folder.at(tmp_path)):
        pass
    assert set(tmp_path.iterdir()) == {theirs, ours}
    Folder.at(tmp_path).sweep()
    assert set(tmp_path.iterdir()) == {theirs}


def test_on_a_disk_without_flock_a_killed_runs_lock_lapses_and_a_living_ones_holds(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(lock, "_STALE_S", 3)
    (tmp_path / ".decode-ray.lock").write_text("4242\nanother-host\n")
    with (
        lock.locked(Folder.at(tmp_path)),
        pytest.raises(UserError, match="another run"),
        lock.locked(Folder.at(tmp_path)),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_a_file_that_a_network_disk_shows_late_is_waited_for(tmp_path, monkeypatch):
    threading.Timer(1, (tmp_path / "late").touch).start()
    Folder.at(tmp_path).wait_for("late")
    monkeypatch.setattr("decode_ray.storage.folder.LISTING_LAG_S", 0.1)
    with pytest.raises(RunError, match="use a folder that all share"):
        Folder.at(tmp_path).wait_for("never")
