import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

from dynamictrf import UserError, ask, ask_async, ask_many
from dynamictrf.asking import graph_files
from tests.support.study import PRICES, eventually
from tests.support.workload import Workload

TOWNS = ["Mill", "Harbour", "Old Town", "Store 7", "Market", "Store 12"]
REACHES = [f"Can I get from Depot to {town}?" for town in TOWNS]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_each_line_is_answered_in_order_and_a_bad_one_in_its_place(
    cli, study, provider, roads, graph_file, tmp_path
):
    provider.responder = lambda call: "<answer>yes</answer>"
    provider.latency_s = lambda call: 0.2 * (call.number == 0)
    lines = [*REACHES[:2], "Can I get from Depot to Narnia?", *REACHES[2:], REACHES[0]]
    study.set(model=PRICES)
    command = "ask", roads, "--questions", graph_file("\n".join(lines), "q.txt")
    ran = cli(*command, "--experiment", study.file)
    answers = records(ran.out)
    assert ran.status == 2 and [answer["question"] for answer in answers] == lines
    assert "line 3: The graph has no node 'Narnia'" in answers.pop(2)["error"]
    assert all(answer["verified"] and "error" not in answer for answer in answers)
    assert len(provider.billed) == 6
    assert sum(answer["cost_usd"] for answer in answers) == pytest.approx(provider.spent(2, 10))
    assert ran.err.count("read as undirected") == 1 and "Answered 7 of 8" in ran.err

    again = cli(*command, "--experiment", study.file, "-o", tmp_path / "out.jsonl")
    assert again.out == "" and len(records((tmp_path / "out.jsonl").read_text())) == 8
    assert len(provider.billed) == 6


@pytest.mark.parametrize(
    "text",
    [
        "{0}\r\n\r\n# the second\r\n{1}\r\n",
        "1. {0}\n2. {1}\n",
        '"{0}"\n"{1}"\n',
        "Question\n{0}\n{1}\n",
        'id;question\n1;"{0}"\n2;{1}\n',
        '{{"question": "{0}"}}\n{{"Question": "{1}"}}\n',
        '["{0}", "{1}"]',
    ],
)
def test_questions_are_lines_or_rows(roads, graph_file, text):
    questions = ["Which task has the most nodes, in short?", "[Mill] is next to what, answer me?"]
    answers = ask_many(roads, graph_file(text.format(*questions), "q"), dry_run=True)
    assert [(answer.question, answer.error) for answer in answers] == [(q, None) for q in questions]


@pytest.mark.parametrize(
    "text",
    [
        '{"question": "Any cycles?"}\n{"question": oops\n{"question": "Any loops?"}\n',
        '{"question": "Any cycles?"}\n7\n{"question": "Any loops?"}\n',
        '{"question": "Any cycles?"}\n{"question": "Why?", "graph": "gone"}\n{"q": "Any loops?"}\n',
        "question,hops,answer\nAny cycles?,,yes\nWhy?,,#N/A\nAny loops?,,yes\n",
        "question,answer\nAny cycles?,yes\n,no\nAny loops?,yes\n",
        "question,answer\nAny cycles?,yes\nWhy, and how?,no\nAny loops?,yes\n",
    ],
)
def test_a_row_that_cannot_be_read_stops_no_other(roads, graph_file, text):
    first, bad, last = ask_many(roads, graph_file(text, "q"), dry_run=True)
    assert (first.task, last.task) == ("cycle", "cycle") and "q, line " in bad.error


def test_a_file_that_cannot_be_used_is_refused_before_any_call(cli, study, roads, graph_file):
    for text, message in (
        ("\n", "no questions"),
        ("Why?,yes\n", "no column"),
        ("answer,task\nno,x\n", "no column"),
    ):
        with pytest.raises(UserError, match=message):
            ask_many(roads, graph_file(text), study.file)
    file = graph_file("Any cycles?")
    for output in (file, file.parent, file / "out.jsonl"):
        ran = cli("ask", roads, "--questions", file, "--experiment", study.file, "-o", output)
        assert ran.status == 2 and file.read_text() == "Any cycles?"
    assert study.provider.calls == []


def test_rows_with_answers_are_checked_with_names_and_without(study, provider, roads):
    rows = [
        {"question": "Where should a hub go?", "answer": "market"},
        {"question": "Where should a depot go?", "answer": "Mill; Harbour", "match": "any"},
    ]
    for names, reply in ((False, "5"), (False, "node 5"), (True, "Market")):
        provider.responder = lambda call, reply=reply: f"<answer>{reply}</answer>"
        good, bad = ask_many(roads, rows, study.set(model={"revision": reply}).file, names=names)
        assert (good.answer, good.verified, good.names_sent) == ("Market", True, names)
        assert (bad.correct, bad.reason) == (False, "the answer is Mill or Harbour")


def test_the_probes_file_costs_only_its_held_out_side(study, provider, monkeypatch):
    workload, reads, read = Workload(study), [], graph_files.read_listing
    monkeypatch.setattr(graph_files, "read_listing", lambda *a: reads.append(a) or read(*a))
    probed = study.buy() // 2
    answers = ask_many(workload.folder / "map.csv", workload.folder / "q.csv", study.file)
    assert all(answer.verified for answer in answers) and len(reads) == 1
    assert sum(answer.cached for answer in answers) == probed > 60


def test_a_cap_stops_the_rest_and_the_next_run_buys_only_those(
    cli, study, provider, roads, graph_file
):
    command = "ask", roads, "--questions", graph_file("\n".join(REACHES)), "--experiment"
    ran = cli(*command, study.set(model={"max_calls": 4}).file)
    assert ran.status == 3 and ran.err.count("max_calls") >= 1
    assert sum("error" in answer for answer in records(ran.out)) == 2
    ran = cli(*command, study.set(model={"max_calls": 6}).file)
    assert ran.status == 0 and len(provider.billed) == 6 and "4 cached, 2 bought" in ran.err


def test_ctrl_c_keeps_what_was_answered(study, provider, roads, graph_file, tmp_path):
    provider.fault = lambda call: "hang" if call.number >= 3 else None
    file, output = graph_file("\n".join(REACHES)), tmp_path / "out.jsonl"
    command = ["ask", roads, "--questions", file, "--experiment", study.file, "-o", output]
    with subprocess.Popen([sys.executable, "-m", "dynamictrf", *command]) as process:
        eventually(lambda: len(provider.calls) == 6 and len(study.ws.cache.index().served_models))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    kept = sum("error" not in answer for answer in records(output.read_text()))
    provider.fault = None
    assert 1 <= kept <= sum(answer.cached for answer in ask_many(roads, file, study.file)) == 3


async def together(asks):
    return await asyncio.gather(*asks)


@pytest.mark.parametrize("cap", [{}, {"budget_usd": 1.0}, {"max_calls": 1}])
def test_sixteen_asks_of_one_question_are_billed_once(study, provider, roads, cap):
    provider.latency_s, file = 0.1, study.set(model=PRICES | cap).file
    answers = asyncio.run(together(ask_async(roads, "Why?", file) for _ in range(16)))
    assert len(provider.billed) == 1 == sum(not answer.cached for answer in answers)
    assert [a.cost_usd for a in answers if a.cost_usd] == [pytest.approx(provider.spent(2, 10))]


@pytest.mark.parametrize("cap", [{}, {"budget_usd": 5.0, "max_calls": 200}])
def test_two_hundred_asks_obey_concurrency_and_a_cap_costs_none(study, provider, roads, cap):
    file, sent = study.set(model=PRICES | cap | {"concurrency": 8}).file, []
    provider.latency_s = lambda call: 1.0 if call.number < 8 else 0.005

    async def run():
        asks = [ask_async(roads, f"Why, the {n}th time?", file) for n in range(200)]
        for answer in asyncio.as_completed(asks):
            await answer
            sent.append(len(provider.calls))

    asyncio.run(run())
    assert (len(provider.billed), provider.peak_in_flight) == (200, 8) and sent[0] < 200


def test_an_edited_graph_is_read_again(graph_file):
    for text in ("A,B\nB,C\n", "A,B\nB,D\n"):
        assert ask(graph_file(text), "Any cycles?", dry_run=True).nodes[-1] == text[-2]
    assert ask_many(nx.path_graph(3), ["Any cycles?", 7], dry_run=True)[1].error


def test_a_warm_process_names_a_deleted_part_before_it_buys_again(study, roads, capsys):
    assert not ask(roads, "Is there a cycle?", study.file).cached
    [part] = Path(study.ws.cache.folder.path).glob("*.parquet")
    part.unlink()
    assert not ask(roads, "Is there a cycle?", study.file).cached
    assert f"has lost {part.name}, with 1 reply" in capsys.readouterr().err
