import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from dynamictrf.storage import lease
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.lock import Lock, LockedError, LockWatcher
from tests.support.study import eventually


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 0.05)
    return Folder.at(str(tmp_path))


def test_a_second_holder_is_refused_and_told_of_the_first(folder):
    with Lock(folder, "a probe"), pytest.raises(LockedError, match=f"a probe .*{os.getpid()}"):
        Lock(folder, "another").__enter__()
    assert not folder.files()


def test_of_many_at_once_exactly_one_holds_it(folder):
    def contend(_):
        with suppress(LockedError):
            return stack.enter_context(Lock(folder, "a probe"))

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        assert sum(map(bool, pool.map(contend, range(6)))) == 1


def test_a_dead_process_blocks_nobody(folder):
    code = (
        "import os, sys; from dynamictrf.storage.lock import Folder, Lock;"
        "Lock(Folder.at(sys.argv[1]), 'a probe').__enter__(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, str(folder)], check=True)
    with Lock(folder, "another") as second:
        assert second.took_over


def test_another_machine_holds_it_only_while_it_beats(folder, monkeypatch):
    with Lock(folder, "a probe") as first:
        first.lease.renew(machine="elsewhere")
        with pytest.raises(LockedError):
            Lock(folder, "another").__enter__()
        record = folder.read_json(first.lease.name)
    folder.write_json(first.lease.name, record)
    monkeypatch.setattr(lease, "SILENCE_S", 0.2)
    with Lock(folder, "another") as second:
        assert second.took_over


def test_a_follower_hears_signals_and_the_end_of_the_run(folder):
    with Lock(folder, "a probe") as held:
        follower = LockWatcher(folder, held.lease.name)
        assert follower.signal() is None
        held.signal("stop")
        assert follower.signal() == "stop"
    assert follower.signal() == "abort"


def test_a_holder_notices_that_its_lease_was_removed(folder):
    with Lock(folder, "a probe") as held:
        assert eventually(lambda: folder.delete(held.lease.name) or held.lease.lost)
