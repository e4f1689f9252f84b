"""`questions graph --experiment`, against a loopback model."""

import json
import re

import pytest

from tests.support.provider import Answer


@pytest.fixture
def word(cli, workload):
    """Run the command, and return its outcome with the rows that it wrote."""

    def run(*flags, count=12):
        graph, out = workload.folder / "map.csv", workload.folder / "made.jsonl"
        out.unlink(missing_ok=True)
        ran = cli("questions", "graph", graph, "-o", out, "--count", count, *flags)
        return ran, list(map(json.loads, out.read_text().splitlines())) if out.exists() else None

    workload.study.provider.responder = lambda call: f"Tell me: {asked(call)}"
    return lambda **options: run("--experiment", workload.study.file, **options)


def asked(call):
    return call.text.split("\n\n")[1]


def test_wordings_are_bought_once_and_keep_their_answers(word, provider):
    _, rows = word()
    assert len(rows) == len(provider.calls) == 12
    assert {row["question"] for row in rows} == {f"Tell me: {asked(c)}" for c in provider.calls}
    assert all(row["family"] == "generated" and row["answer"] for row in rows)
    assert word()[1] == rows and len(provider.calls) == 12
    assert word(count=15)[1][:12] == rows and len(provider.calls) == 15


def test_the_cap_stops_it_and_what_was_bought_is_kept(word, study, provider):
    study.set(model={"max_calls": 5})
    ran, rows = word()
    assert ran.status and rows is None and "max_calls" in ran.err and len(provider.calls) <= 5
    study.set(model={"max_calls": 12})
    assert len(word()[1]) == len(provider.calls) == 12


def test_names_stay_here_unless_the_experiment_allows_them(word, study, provider, monkeypatch):
    ran, rows = study.set(model={"send_names": False}) and word()
    assert ran.status == 2 and "send_names = true" in ran.err and rows is None

    # Behind a proxy, the model is not known to be on this machine.
    monkeypatch.setenv("HTTP_PROXY", study.experiment.model.base_url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    study.set(model={"send_names": None}).questions(file=None, graph=None)
    assert "Nothing was sent" in word()[0].err and not provider.calls


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: "Who owns it?",
        lambda text: re.sub(r"\d+", r"\g<0>00", text),
        lambda text: f"{text[:-1]}, but not today?",
        lambda text: f"{text[:-1]}?\n{text[:-1]}, too?",
        lambda text: Answer(f"So, {text}", finish="length"),
        lambda text: text[:-1] + "".join(f", Team {n} or Service {n}" for n in range(60)),
    ],
)
def test_a_wording_that_changes_the_question_is_not_used(word, provider, spoil):
    def respond(call):
        return spoil(asked(call)) if call.number else f'Sure:\n**Question:** "So, {asked(call)}"'

    provider.responder = respond
    ran, rows = word(count=6)
    first, *others = map(asked, provider.calls)
    assert {row["question"] for row in rows} == {f"So, {first}", *others}
    assert "1 of the model's 6 wordings" in ran.err


def test_a_model_with_no_usable_reply_writes_nothing(word, provider):
    provider.responder = lambda call: "I cannot help with that."
    ran, rows = word(count=3)
    assert ran.status == 2 and "None of the model's 3 replies" in ran.err and rows is None


def test_edges_that_are_sentences_get_questions_of_their_own(word, workload, provider):
    gifts = {"Ada": "a lamp", "Bo": "a goose", "Cy": "a map"}
    lines = (f"Marley,{name},Marley gave {name} {gift}.\n" for name, gift in gifts.items())
    (workload.folder / "map.csv").write_text("source,target,description\n" + "".join(lines))

    def respond(call):
        name, gift = re.search(r"gave (\w+) (.*)\.", call.text).groups()
        return f"Did Marley give Cy {gift}?" if name == "Cy" else f"Who got {gift} from Marley?"

    provider.responder = respond
    rows = word(count=3)[1]
    assert {row["question"]: row["answer"] for row in rows} == {
        "Who got a lamp from Marley?": ["Ada"],
        "Who got a goose from Marley?": ["Bo"],
    }
