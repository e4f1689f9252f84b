"""Looking a key up without reading the rest of the cache."""

import subprocess
import sys

import pytest

from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage import index, replies
from dynamictrf.storage.folder import Folder


@pytest.fixture
def calls(study, monkeypatch):
    """Eight parts and a saved index, all with small row groups."""
    monkeypatch.setattr(replies, "_UNSAVED_PARTS", 4)
    monkeypatch.setattr(replies, "_GROUP_ROWS", 4)
    monkeypatch.setattr(index, "_GROUP_ROWS", 5)
    study.provider.responder = lambda call: f"#{call.number}"
    study.questions(per_task=4).set(probe={"shard_size": 1}).buy()
    study.ws.cache.index()
    return [(r.key, sample) for r in probe_requests(study.ws) for sample in r.samples]


def texts(study, calls):
    return [row and row["text"] for row in study.ws.cache.find(calls)]


def test_a_look_up_opens_one_part_and_a_warm_one_lists_nothing(study, calls, monkeypatch):
    expected, opened, open_ = list(study.replies()["text"]), [], Folder.open
    cache = study.ws.cache
    monkeypatch.setattr(Folder, "open", lambda f, name: opened.append(f.path) or open_(f, name))
    assert cache.find(calls[:1])[0]["text"] == expected[0]
    assert opened.count(cache.folder.path) == 1
    monkeypatch.delattr(Folder, "names")
    monkeypatch.delattr(Folder, "files")
    assert [row["text"] for row in cache.find(calls)] == expected


def test_parts_that_came_or_went_since_the_index_was_saved_are_seen(study, calls, tmp_path):
    warm = study.ws.cache
    assert warm.find([(calls[0][0], 3)]) == [None]
    study.set(probe={"k": 4, "shard_size": 100}).buy()
    assert all(warm.find([(calls[0][0], 3)]) + texts(study, [(calls[0][0], 3)]))
    min(tmp_path.glob("store/replies/*/*-12.parquet")).unlink()
    assert texts(study, calls).count(None) == warm.find(calls).count(None) == 6
    assert study.buy() == 6


def test_an_index_with_a_changed_byte_is_made_again(study, calls, tmp_path):
    expected = texts(study, calls)
    (file,) = tmp_path.glob("store/index/**/*.parquet")
    data = file.read_bytes()
    file.write_bytes(data.replace(b'"firsts": ["', b'"firsts":["f'))
    assert texts(study, calls) == expected
    assert [file.read_bytes() for file in tmp_path.glob("store/index/**/*.parquet")] == [data]


def test_a_look_up_does_not_import_pandas(study, calls):
    study.set(probe={"k": 4, "shard_size": 100}).buy()  # parts that the saved index lacks
    code = (
        "import sys, dynamictrf.engine.client; from dynamictrf.storage.store import Store;"
        "cache = Store(sys.argv[1]).replies(sys.argv[2]);"
        "assert all(cache.find([(sys.argv[3], 0), (sys.argv[3], 3)]));"
        "assert 'pandas' not in sys.modules"
    )
    arguments = study.experiment.store, study.ws.cache.name, calls[0][0]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_a_saved_index_knows_when_each_served_model_first_answered(study, calls):
    study.provider.served_model = "a-later-one"
    study.set(probe={"k": 4}).buy()
    for _ in range(2):  # from the parts, and then from what that saved
        firsts = study.ws.cache.index().served_models
        assert sorted(firsts, key=firsts.get) == ["loopback-vlm", "a-later-one"]
