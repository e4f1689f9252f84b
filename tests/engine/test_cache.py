"""Never pay twice."""

import pytest

from dynamictrf.digest import digest_bytes
from dynamictrf.engine.workspace import Workspace
from dynamictrf.question import Question, SmallGraph
from dynamictrf.settings import Experiment
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.pictures.source import Picture
from dynamictrf.trfs.prompts import Prompt
from tests.support.provider import Answer
from tests.support.study import PRICES

both = pytest.mark.parametrize("dialect", ["openai", "gemini"])


@both
def test_only_what_is_new_is_bought(study, dialect):
    study.speak(dialect)
    assert study.buy() == 24
    assert study.buy() == 0
    assert study.set(probe={"k": 4}).buy() == 8
    assert study.questions(per_task=3).buy() == 16
    assert study.set(probe={"trfs": ["set", "list", "matrix"]}).buy() == 24
    assert len(study.replies()) == 72
    assert study.set(probe={"k": 2}).buy() == 0
    assert len(study.replies()) == 36


@both
@pytest.mark.parametrize(
    "change", [{"temperature": 0.2}, {"max_tokens": 99}, {"revision": "b"}, {"name": "other"}]
)
def test_a_setting_that_can_change_a_reply_buys_anew(study, dialect, change):
    study.speak(dialect, temperature=0.7).buy()
    assert study.set(model=change).buy() == 24


@both
def test_changed_wording_buys_only_the_prompts_that_changed(study, dialect, tmp_path):
    study.speak(dialect).buy()
    (tmp_path / "words.toml").write_text('[question]\ncycle = "Gibt es einen Kreis?"\n')
    assert study.set(prompts="words.toml").buy() == 12
    assert all("Kreis" in call.text for call in study.provider.calls[24:])


def test_settings_that_cannot_change_a_reply_buy_nothing(study):
    study.set(model={"max_tokens": 200}).buy()
    study.set(name="other", model={"concurrency": 9, "timeout_s": 5, **PRICES})
    assert study.set(probe={"shard_size": 1}, router={"alpha": 1.0}).buy() == 0


@both
def test_each_sample_is_its_own_call_with_its_own_counts(study, provider, dialect):
    provider.responder = lambda call: Answer(f"#{call.number}", 1 + call.number, 2 * call.number)
    study.speak(dialect).buy()
    rows = study.replies()
    numbers = rows["text"].str[1:].astype(int)
    assert sorted(numbers) == list(range(24))
    assert (rows["output_tokens"] == 1 + numbers).all()
    assert (rows["reasoning_tokens"] == 2 * numbers).all()


def test_questions_that_share_a_prompt_are_asked_once(study, tmp_path):
    (tmp_path / "q.jsonl").write_text(
        '{"task": "cycle", "nodes": 3, "edges": [[0, 1], [1, 2]]}\n'
        '{"task": "cycle", "nodes": 3, "edges": [[1, 2], [0, 1]]}\n'
    )
    assert study.set(probe={"questions": {"file": "q.jsonl"}, "trfs": ["matrix"]}).buy() == 3
    assert len(study.replies()) == 6


def test_a_picture_is_drawn_once_and_that_png_is_sent_from_then_on(study, provider, monkeypatch):
    study.set(probe={"trfs": ["fdp"], "k": 1}).buy()
    monkeypatch.delattr(Drawer, "draw")
    study.set(probe={"k": 2}).buy()
    sent = [digest_bytes(call.png) for call in provider.calls]
    assert len(sent) == 8
    assert set(sent[:4]) == set(sent[4:]) == set(study.replies()["png_digest"])


@pytest.mark.parametrize(
    ("model", "picture", "key"),
    [
        ({"provider": "openai"}, None, "b74ef9ca7b615a151a07462dab19164f"),
        (
            {"provider": "openai", "temperature": 0.7},
            Picture("graph{0--1}", "dot"),
            "b8c9a9b592d4cc0551bfbe574db3c769",
        ),
        (
            {"provider": "gemini", "max_tokens": 64, "revision": "b"},
            None,
            "5aa1f0bb302a17fcc115e49e38076fa7",
        ),
    ],
)
def test_keys_never_change(model, picture, key, tmp_path):
    ws = Workspace(Experiment(store=str(tmp_path), model={"name": "m", **model}))
    assert (
        ws.request(Question("cycle", SmallGraph(2, ())), "set", Prompt("Hi?", picture), [0]).key
        == key
    )
