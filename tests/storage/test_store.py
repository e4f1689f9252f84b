import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from dynamictrf import ask
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.routers.base import choose
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests
from dynamictrf.stages.questions import probe_questions
from dynamictrf.stages.versions import current_routers
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.journal import JournalName
from tests.support.provider_batches import Job
from tests.support.study import Study, collect_batches


def test_pandas_and_duckdb_read_the_replies_directly(study, tmp_path):
    study.buy()
    folder = tmp_path / "store" / "replies"
    assert len(pd.read_parquet(folder)) == 24
    assert duckdb.sql(f"select count(*) from '{folder}/*/*.parquet'").fetchall() == [(24,)]


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_part_is_named_and_set_aside(study, tmp_path, capsys, keep):
    study.buy()
    part = next(tmp_path.glob("store/replies/*/*.parquet"))
    part.write_bytes(part.read_bytes()[: int(keep * part.stat().st_size)])
    assert len(study.replies()) == 12
    assert part.name in capsys.readouterr().err
    assert [file.name for file in tmp_path.glob("store/damaged/*/*")] == [part.name]
    assert study.buy() == 12


def test_two_experiments_at_once_buy_each_call_once(study, provider, tmp_path):
    provider.latency_s, provider.responder = 0.02, lambda call: f"#{call.number}"
    studies = [study, Study(provider, tmp_path, "other")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda s: s.set(probe={"trfs": ["dot", "set"]}).buy(), studies))
    first, second = (s.replies() for s in studies)
    pd.testing.assert_frame_equal(first, second)
    stored = pd.read_parquet(tmp_path / "store" / "replies").sort_values("created_at")
    assert len(stored) == len(provider.billed) == sum(s.ws.spent().calls for s in studies) == 24
    assert set(first["text"]) == set(stored.drop_duplicates(["request", "sample"])["text"])


def test_a_torn_journal_keeps_its_whole_lines_and_sealing_twice_counts_once(study, tmp_path):
    ws = study.ws
    name = JournalName.new("acme", ws.cache.name)
    events = [{"event": "reserve", "id": n, "calls": 1, "usd": 0.5} for n in range(2)]
    ws.store.journals.writer(name).append(events)
    (file,) = tmp_path.glob("store/journals/*")
    torn = file.read_bytes() + b'{"event": "settle", "id": 0, "ca'
    for _ in range(2):
        file.write_bytes(torn)
        assert study.ws.spent().usd == 1.0
        study.ws.ledger.seal_all(ws.store.claims)
        assert study.ws.spent().usd == 1.0
        assert not file.exists()


def test_a_newer_store_is_refused(study, tmp_path):
    study.buy()
    (tmp_path / "store" / "store.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        study.buy()


def test_an_experiment_keeps_the_versions_that_it_started_with(study):
    assert study.set(probe={"trfs": ["dot"], "k": 1, "pictures_version": 1}).buy() == 4
    assert study.set(probe={"pictures_version": None}).buy() == 0
    assert study.set(name="new").buy() == 4


def test_a_store_of_format_1_opens_whole_and_its_replies_still_hit(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    ws = Workspace(load_experiment(tmp_path / "kept.toml"))
    requests = probe_requests(ws)
    assert ws.missing(requests) == []
    replies = ws.replies(requests)
    assert len(replies) == 7 * 8
    assert all(ws.store.pictures.get(picture) for picture in replies["picture"].dropna())
    assert ws.spent().calls == 7 * 8
    routers = current_routers(ws).routers
    assert set(routers) == {"lookup", "outcome"}
    assert all(len(choose(router, probe_questions(ws))) == 7 for router in routers.values())


@pytest.mark.parametrize("read_again", [False, True])
def test_a_store_with_own_questions_and_version_2_pictures_opens_and_hits(
    cli, tmp_path, monkeypatch, read_again
):
    # The stored address is no server of this test's, so its port is not tried.
    monkeypatch.setattr("dynamictrf.settings.model.is_loopback", lambda url: True)
    shutil.copytree(Path(__file__).parent / "pictures-2", tmp_path, dirs_exist_ok=True)
    if read_again:
        shutil.rmtree(tmp_path / "store/experiments/own/questions")
    ws = Workspace(load_experiment(tmp_path / "own.toml"))
    requests = probe_requests(ws)
    assert ws.missing(requests) == []
    replies = ws.replies(requests)
    assert len(replies) == 10 * 3
    assert sum(bool(ws.store.pictures.get(p)) for p in replies["picture"].dropna()) == 10
    assert ws.spent().calls == 39
    assert set(current_routers(ws).routers) == {"lookup", "outcome"}
    estimate = json.loads(cli("estimate", tmp_path / "own.toml", "--json").out)
    assert estimate["calls"] == 0
    answer = ask(
        tmp_path / "map.csv", "Who owns Service 11?", experiment=tmp_path / "own.toml", trf="dot"
    )
    assert (answer.answer, answer.cached) == ("Nobody", True)


def test_a_journal_and_an_open_batch_of_format_1_are_taken_in(provider, tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1-unfinished", tmp_path, dirs_exist_ok=True)
    for file in (tmp_path / "unfinished.toml", *tmp_path.glob("store/experiments/*/batches/*")):
        file.write_text(file.read_text().replace("http://127.0.0.1:33369", provider.url))
    provider.batches.files["file2"] = (tmp_path / "batch-output.jsonl").read_bytes()
    provider.batches.jobs.append(Job("job0", "", 5, 0, "completed", 0, output="file2"))
    ws = Workspace(load_experiment(tmp_path / "unfinished.toml"))
    requests = probe_requests(ws)
    assert (len(ws.replies(requests)), ws.spent().calls, ws.spent().unsettled_calls) == (3, 9, 6)

    ws.ledger.seal_all(ws.store.claims)
    collect_batches(ws, requests)
    assert (ws.missing(requests), provider.calls) == ([], [])
    spent = ws.spent()
    assert (spent.replies, spent.calls, spent.unsettled_calls) == (8, 9, 1)
    assert spent.usd - spent.unsettled_usd == pytest.approx(0.001275)
    assert not [*tmp_path.glob("store/journals/*"), *tmp_path.glob("store/*/*/batches/*")]


@pytest.mark.parametrize("recursive", [False, True])
def test_a_folder_is_listed_while_it_comes_and_goes(tmp_path, recursive):
    place = tmp_path / "journals"

    def come_and_go():
        for _ in range(500):
            (place / "inner").mkdir(parents=True)
            (place / "file").touch()
            shutil.rmtree(place)

    folder, seen = Folder.at(str(place)), set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(come_and_go)
        while not changing.done():
            seen.update(folder.files(recursive=recursive))
        changing.result()
    (place / "inner").mkdir(parents=True)
    (place / "inner" / "deep").write_text("12")
    (place / ".draft.tmp").touch()
    assert seen <= {"file"}
    assert folder.files(recursive=recursive) == ({"inner/deep": 2} if recursive else {})
