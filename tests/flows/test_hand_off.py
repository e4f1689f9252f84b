from concurrent.futures import ThreadPoolExecutor

import pytest
from prefect.client.orchestration import get_client
from prefect.states import Completed, Running

from dynamictrf.flows import hand_off
from dynamictrf.flows.train import train
from dynamictrf.storage.lock import heartbeats
from tests.support.study import eventually


@pytest.mark.usefixtures("prefect")
def test_a_store_that_cannot_be_read_neither_cancels_nor_crashes_a_stage(study, monkeypatch):
    locks = study.ws.records / "locks"
    locks.local.mkdir(parents=True)
    (locks.local / "train").symlink_to("train")  # A loop: reading it fails, even for root.
    with pytest.raises(OSError, match="symbolic links"):
        heartbeats(locks / "train")
    reads = []
    monkeypatch.setattr(hand_off, "heartbeats", lambda lock: reads.append(1) or heartbeats(lock))
    monkeypatch.setattr(hand_off, "_SILENCE_S", 0.0)

    with get_client(sync_client=True) as client, ThreadPoolExecutor(1) as pool:
        child = client.create_flow_run(train, state=Running())
        waited = pool.submit(hand_off.wait_for_stage, client, child, "train", study.experiment)
        eventually(lambda: len(reads) > 2 or waited.done())
        assert client.read_flow_run(child.id).state.is_running()
        client.set_flow_run_state(child.id, Completed(), force=True)
        assert waited.result().state.is_completed()
