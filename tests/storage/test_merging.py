"""Small parts and accounts are merged, safely against kills and other processes."""

import itertools
import multiprocessing
import shutil
from contextlib import nullcontext

import networkx as nx
import pandas as pd
import pytest

from dynamictrf import StoppedError, ask
from dynamictrf.errors import CapError
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.index import FULL_PART_EVENTS
from dynamictrf.storage.journal import JournalName
from dynamictrf.storage.ledger import Spend
from dynamictrf.storage.merging import MERGE_AT, merge_small_parts
from dynamictrf.storage.store import Store
from tests.support.study import PRICES


class KilledError(BaseException):
    """Nothing in the product catches this, so it leaves the files as a kill would."""


def events(key, calls=1):
    row = {"request": key, "text": key, "served_model": "m", "experiment": "acme", "created_at": 1}
    reserve = {"event": "reserve", "calls": 1, "usd": 2.0}
    settle = {"event": "settle", "calls": 1, "usd": 0.5}
    return [
        event | {"id": n}
        for n in range(calls)
        for event in (reserve, settle | {"replies": [row | {"sample": n}]})
    ]


class Buyer:
    """One process's view of a store, in which each purchase is made-up and costs $0.50."""

    def __init__(self, place):
        self.store = Store(str(place))
        self.ledger, self.cache = self.store.ledger("acme"), self.store.replies("m")

    def buy(self, *keys, calls=1):
        for key in keys:
            self.ledger.seal(JournalName.new("acme", "m"), events(str(key), calls))
        return self

    def merge(self):
        merge_small_parts(self.store.root, self.ledger, self.cache, self.store.claims)

    def assert_holds(self, keys):
        keys = list(map(str, keys))
        self.ledger.audit()
        assert self.ledger.spent() == Spend(len(keys), 0.5 * len(keys), len(keys))
        ends = [keys[0], keys[-1]]
        assert [row["text"] for row in self.cache.find([(key, 0) for key in ends])] == ends
        assert self.cache.held(keys) == dict.fromkeys(keys, 1)
        assert {key for t in self.cache.tables() for key in t["request"].to_pylist()} == set(keys)


def files(place):
    return [*place.glob("replies/*/*.parquet"), *place.glob("experiments/*/ledger/*")]


def test_single_asks_leave_few_files_and_keep_their_replies_and_their_cap(study, provider):
    def ask_about(nodes):
        return ask(nx.path_graph(nodes), "Is there a cycle?", study.file)

    provider.fault = lambda call: "context_length" if call.number == 3 else None
    store = study.set(model={**PRICES, "max_calls": 29}).file.with_name("store")
    for nodes in range(2, 32):
        with pytest.raises(StoppedError) if nodes == 5 else nullcontext():
            ask_about(nodes)
    with pytest.raises(CapError):
        ask_about(32)
    assert len(files(store)) < 2 * MERGE_AT
    assert len(pd.read_parquet(store / "replies")) == len(provider.billed) == 29
    fresh = study.ws
    assert fresh.spent().usd == pytest.approx(provider.spent(2, 10))
    assert sum(len(account.failures) for account in fresh.ledger.accounts().values()) == 1
    assert all(ask_about(nodes).cached for nodes in range(2, 32) if nodes != 5)


@pytest.mark.parametrize("killed", [False, True])
def test_a_reader_or_a_kill_between_any_two_steps_loses_and_doubles_nothing(
    tmp_path, monkeypatch, capsys, killed
):
    keys, start, place = range(2 * MERGE_AT - 1), tmp_path / "start", tmp_path / "store"
    Buyer(start).buy(*keys[:MERGE_AT]).merge()
    Buyer(start).buy(*keys[MERGE_AT:])
    writes = 2 + 2 * MERGE_AT  # two new files, and each old part and account deleted
    for stop_at in (0, 1, 2, 3, 2 + MERGE_AT, writes - 1) if killed else [None]:
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(start, place)
        warm, steps, inside = Buyer(place), itertools.count(), []
        warm.assert_holds(keys)

        def watched(act, warm=warm, steps=steps, inside=inside, stop_at=stop_at):
            def step(folder, *arguments, **options):
                if not inside and "locks" not in folder.path:
                    if next(steps) == stop_at:
                        raise KilledError
                    inside.append(True)
                    for reader in () if killed else (warm, Buyer(place)):
                        reader.assert_holds(keys)
                    inside.clear()
                return act(folder, *arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in ("write", "delete"):
                patch.setattr(Folder, name, watched(getattr(Folder, name)))
            if killed:
                with pytest.raises(KilledError):
                    Buyer(place).merge()
            else:
                Buyer(place).merge()
                assert next(steps) == writes
        for reader in (Buyer(place), warm):
            reader.assert_holds(keys)
        more = range(len(keys) + MERGE_AT)
        Buyer(place).buy(*more[len(keys) :]).merge()
        warm.assert_holds(more)
        assert len(files(place)) == 2 and len(pd.read_parquet(place / "replies")) == len(more)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("read", ["ledger", "tables", "find"])
def test_a_merge_between_a_readers_listing_and_its_reading_hides_nothing(
    tmp_path, monkeypatch, read
):
    merger, open_, merged = Buyer(tmp_path).buy(*range(MERGE_AT)), Folder.open, []
    reader = Buyer(tmp_path)

    def merge_first(folder, name):
        if not merged and folder.path.endswith(("ledger", "replies/m")):
            merged.append(True)
            merger.merge()
        return open_(folder, name)

    monkeypatch.setattr(Folder, "open", merge_first)
    found = {
        "ledger": lambda: reader.ledger.spent().calls,
        "tables": lambda: sum(table.num_rows for table in reader.cache.tables()),
        "find": lambda: sum(map(bool, reader.cache.find([(str(n), 0) for n in range(MERGE_AT)]))),
    }[read]()
    assert (found, len(files(tmp_path))) == (MERGE_AT, 2)


def _buy_and_merge(place, keys):
    buyer = Buyer(place)
    for key in keys:
        # As in a real purchase, the journal tells the others that this part's account is coming.
        name, bought = JournalName.new("acme", "m"), events(str(key))
        buyer.store.journals.writer(name).append(bought)
        buyer.ledger.seal(name, bought)
        buyer.merge()
        assert buyer.cache.find([(str(key), 0)])[0]


def test_processes_that_merge_at_once_count_each_call_once(tmp_path, capfd):
    Buyer(tmp_path).buy(60)  # so that the children inherit the imports
    fork = multiprocessing.get_context("fork").Process
    buyers = [fork(target=_buy_and_merge, args=(tmp_path, range(n, 60, 3))) for n in range(3)]
    for buyer in buyers:
        buyer.start()
    assert [buyer.join() or buyer.exitcode for buyer in buyers] == [0, 0, 0]
    Buyer(tmp_path).assert_holds(range(61))
    assert len(files(tmp_path)) < 61 and "lost" not in capfd.readouterr().err


def test_full_parts_and_unfinished_accounts_are_left_alone(tmp_path):
    buyer = Buyer(tmp_path).buy("full", calls=FULL_PART_EVENTS // 2)
    running, batch = (JournalName.new("acme", "m") for _ in range(2))
    buyer.store.claims.add(running, [], (0, 0), "")
    for name in (running, batch):
        buyer.ledger.seal(name, events(name.id))
    (buyer.store.records("acme") / "batches").write(f"{batch.id}.json", b"")
    kept = set(files(tmp_path))
    buyer.buy(*range(MERGE_AT)).merge()
    buyer.store.claims.release(running)
    assert kept < set(files(tmp_path)) and len(files(tmp_path)) == len(kept) + 2


def test_a_journal_sealed_again_after_its_merge_counts_once(tmp_path):
    buyer, name = Buyer(tmp_path), JournalName.new("acme", "m")
    buyer.ledger.seal(name, events("0"))
    buyer.buy(*range(1, MERGE_AT)).merge()
    buyer.buy(*range(MERGE_AT, 2 * MERGE_AT)).merge()
    buyer.ledger.seal(name, events("0"))
    Buyer(tmp_path).assert_holds(range(2 * MERGE_AT))


def test_a_lost_merged_account_is_restored_and_a_lost_merged_part_is_named(tmp_path, capsys):
    Buyer(tmp_path).buy(*range(MERGE_AT)).merge()
    part, account = files(tmp_path)
    account.unlink()
    Buyer(tmp_path).assert_holds(range(MERGE_AT))
    assert f"had lost {MERGE_AT} calls" in capsys.readouterr().err
    part.unlink()
    assert Buyer(tmp_path).ledger.spent().calls == MERGE_AT
    assert f"has lost {part.name}" in capsys.readouterr().err
