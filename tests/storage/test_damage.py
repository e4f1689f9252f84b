"""Files that are cut, emptied, deleted or stray."""

import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pyarrow import fs

from dynamictrf.engine.workspace import Workspace, start_scheduled_run
from dynamictrf.errors import CapError, StoppedError, UserError
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage import folder, lease, lock, replies
from dynamictrf.storage.folder import Folder
from tests.support.provider import Http
from tests.support.study import PRICES, Study, buy_in_batches

HARMS = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": Path.unlink,
}
harms = pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)


@harms
def test_the_cap_holds_without_the_ledger(study, provider, tmp_path, harm, capsys):
    Study(provider, tmp_path, "other").set(model={"revision": "b"}).buy()
    provider.reset()
    provider.fault = lambda call: "drop" if call.number == 3 else None
    study.set(name="acme", model={**PRICES, "max_calls": 30}).buy()  # named, so the cap is its own
    before = study.ws.spent()
    for file in tmp_path.glob("store/experiments/*/ledger/*"):
        harm(file)
    assert vars(study.ws.spent()) == pytest.approx(vars(before))
    assert "acme/ledger had lost 25 calls" in capsys.readouterr().err
    with pytest.raises(CapError):
        study.set(model={"revision": "c"}).buy()
    assert len(provider.calls) == 30
    assert "lost" not in capsys.readouterr().err


def test_a_released_stores_ledger_is_made_again_from_its_replies(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    ws = Workspace(load_experiment(tmp_path / "kept.toml"))
    before = ws.spent()
    (ws.records / "ledger").remove()
    assert vars(ws.spent()) == pytest.approx(vars(before))


@harms
def test_each_file_of_a_store_is_recovered_or_named(study, provider, tmp_path, harm, monkeypatch):
    monkeypatch.setattr(replies, "_UNSAVED_PARTS", 1)
    study.questions(per_task=1).set(probe={"k": 1}, schedule={"cron": "0 0 * * *", "mode": "grow"})
    ws = study.set(model={**PRICES, "max_calls": 10}, schedule={"grow_by": 1}).ws
    start_scheduled_run(ws.experiment, ws.records, ws.spent(), "run", datetime.now(UTC))
    assert study.buy() == 8
    study.buy()
    store, whole = tmp_path / "store", tmp_path / "whole"
    shutil.copytree(store, whole)
    files = [file.relative_to(whole) for file in whole.rglob("*.*") if file.suffix != ".jsonl"]
    kinds = {"index", "replies", "experiments", "servers", "store.json"}
    assert {file.parts[0] for file in files} == kinds
    for file in files:
        shutil.rmtree(store)
        shutil.copytree(whole, store)
        provider.reset()
        harm(store / file)
        if file.parts[0] == "replies" and file.suffix == ".parquet":
            with pytest.raises(CapError):
                study.buy()
            assert len(provider.calls) == 2
        elif file.name == "store.json" and (store / file).exists():
            with pytest.raises(UserError, match=r"store\.json is damaged\. Delete it"):
                study.buy()
        else:
            assert (study.buy(), len(study.replies()), study.ws.spent().calls) == (0, 8, 8), file


@harms
def test_lost_pins_do_not_move_an_experiment_to_later_versions(study, harm):
    pins = study.set(probe={"pictures_version": 1}).buy() and study.ws.pins
    study.set(probe={"pictures_version": None})
    harm(study.ws.records.local / "pins.json")
    assert study.ws.pins == pins


def test_an_open_batch_stays_counted_and_its_damaged_record_is_named(study, provider):
    ws = study.set(model={**PRICES, "batch": True, "max_attempts": 1}).ws
    provider.batches.fault = lambda step: Http(503) if step == "poll" else None
    with pytest.raises(StoppedError):
        buy_in_batches(ws, probe_requests(ws))
    before = ws.spent()
    (ws.records / "ledger").remove()
    assert study.ws.spent() == before
    (record,) = (ws.records.local / "batches").iterdir()
    HARMS["cut"](record)
    with pytest.raises(UserError, match=f"{record.name} is damaged"):
        buy_in_batches(study.ws, probe_requests(ws))


def test_a_damaged_lock_is_taken_only_if_nobody_keeps_it_up(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 0.01)
    (tmp_path / f"{'0' * 32}.json").write_text('{"purpose": "a pro')
    with lock.Lock(Folder.at(str(tmp_path)), "a probe") as held:
        assert [file.name for file in tmp_path.glob("*.json")] == [held.lease.name]


def test_stray_files_are_ignored_in_every_folder(study, tmp_path):
    study.set(probe={"k": 1}).buy()
    with study.ws.lock("buying", "a run"):
        pass
    (study.ws.records.local / "batches").mkdir()
    for place in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "notes.txt", "notes.json"):
            (place / name).write_bytes(b"\xd0\xcf\x11")
    with study.ws.lock("buying", "a run"):
        assert study.set(probe={"k": 2}).buy() == 8
    ws = study.set(probe={"k": 3}).ws
    buy_in_batches(ws, probe_requests(ws))
    assert len(study.replies()) == study.ws.spent().calls == 24


def test_a_remote_file_is_written_at_most_once_a_second(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "REWRITE_S", 0.2)
    remote = Folder(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), ".")
    started = time.monotonic()
    for data in (b"1", b"2", b"3"):
        remote.write("claim", data)
    assert time.monotonic() - started >= 0.4
    assert remote.read("claim") == b"3"
