"""What each kind of reply is read as. None means that no single answer was given."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf.grading import grade
from dynamictrf.problems import PROBLEMS
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs
from tests.support.replies import CLASS, GNN, PATH, assert_has_a_verdict, texts_of
from tests.support.shared import public_data

WEIGHTED = ((0, 1, 1), (1, 3, 2), (0, 2, 2), (2, 3, 1), (0, 4, 1), (4, 3, 9))
CONNECTED = Question(
    "connectivity",
    SmallGraph(4, ((0, 1), (1, 2))),
    TaskInputs(source=0, target=2),
    KnownAnswer.of("yes"),
)
CYCLE = Question("cycle", SmallGraph(4, ((0, 1), (1, 2))), known=KnownAnswer.of("no"))
FLOW = Question(
    "max_flow", SmallGraph(5, WEIGHTED), TaskInputs(source=0, target=3), KnownAnswer.of("3")
)
MATCHING = Question(
    "matching", SmallGraph(4, ((0, 2), (1, 3))), TaskInputs(hosts=2), KnownAnswer.of("2")
)
EVERY_FORM = [CONNECTED, PATH, FLOW, CLASS, GNN]
WORK = "Let me work through this step by step.\nFirst I list the edges.\nThen I search them.\n"


@pytest.mark.parametrize(
    ("reply", "parsed"),
    [
        ("<answer>No</answer> Hold on. <answer>Yes</answer>", "yes"),
        ("<answer>No</answer> Hold on. <answer>Ye", "no"),
        ("I will use <answer> tags. <answer>No</answer>", "no"),
        ("<answer>No</answer></answer>", "no"),
        ("<answer>No</answer>\nIt is between <answer> and </answer>, as asked.", "no"),
        ("< Answer >\nNO\n</ ANSWER >", "no"),
        ("\\<answer\\>No\\</answer\\>", "no"),
        ("**<answer>No</answer>**", "no"),
        ("Yes, at first sight. <answer>No</answer>", "no"),
        ("Yes. <answer>It depends</answer>", None),
        ("For example, <answer>Yes</answer> or <answer>No</answer>.", None),
    ],
)
def test_the_last_complete_pair_of_tags_decides(reply, parsed):
    verdict = grade(CONNECTED, reply)
    assert (verdict.parsed, verdict.tagged) == (parsed, True)


@pytest.mark.parametrize(
    ("question", "content", "parsed"),
    [
        (CONNECTED, "_Yes_.", "yes"),
        (CONNECTED, "$\\boxed{\\text{True}}$", "yes"),
        (CONNECTED, "Ｙｅｓ", "yes"),
        (CONNECTED, "Yes, and there is no shorter way", "yes"),
        (CONNECTED, "No - they are apart", "no"),
        (CONNECTED, "There is no path between them.", "no"),
        (CONNECTED, "Yes/No", None),
        (CONNECTED, "No or yes", None),
        (CONNECTED, "Not true", None),
        (CONNECTED, "Nothing is known", None),
        (CONNECTED, "No idea", None),
        (CYCLE, "No cycle", "no"),
        (CYCLE, "There is a path", None),
        (CYCLE, "The graph does not contain a cycle", "no"),
        (CYCLE, "A cycle exists", "yes"),
        (FLOW, "**12**", 12),
        (FLOW, "\\(\\mathbf{12.50}\\)", 12.5),
        (FLOW, "1,200", 1200),
        (FLOW, "-3", -3),
        (FLOW, "−3", -3),
        (FLOW, "1e-05", 0.00001),
        (FLOW, "12 units.", 12),
        (FLOW, "7 + 5 = 12", 12),
        (FLOW, "12 (7 + 5)", 12),
        (FLOW, "The maximum flow from node 0 to node 3 is 12.", 12),
        (FLOW, "Maximum flow = 12", 12),
        (FLOW, "3, 4", None),
        (FLOW, "3-4", None),
        (FLOW, "3/4", 0.75),
        (FLOW, "3 (or 4)", None),
        (FLOW, "not 3", None),
        (FLOW, "at least 3", None),
        (FLOW, "0->1->3", None),
        (FLOW, "9" * 5000, None),
        (MATCHING, "Two", 2),
        (MATCHING, "2 (host 0 - task 2, host 1 - task 3)", 2),
        (MATCHING, "Host 0 takes task 2", None),
        (PATH, "0 --> 1 => 3", [0, 1, 3]),
        (PATH, "0 ⟶ 1 ➡️ 3", [0, 1, 3]),
        (PATH, "0-&gt;1-&gt;3", [0, 1, 3]),
        (PATH, "$0 \\to 1 \\rightarrow 3$", [0, 1, 3]),
        (PATH, "0 \\xrightarrow{1} 1 \\xrightarrow{2} 3", [0, 1, 3]),
        (PATH, "0 -(1)-> 1 --2--> 3", [0, 1, 3]),
        (PATH, "Node 0 -> Node 1 -> Node 3", [0, 1, 3]),
        (PATH, "0–1–3", [0, 1, 3]),
        (PATH, "[0, 1, 3]", [0, 1, 3]),
        (PATH, "(0, 1, 3)", [0, 1, 3]),
        (PATH, "0 1 3", [0, 1, 3]),
        (PATH, "0\n1\n3", [0, 1, 3]),
        (PATH, "0 to 1 to 3", [0, 1, 3]),
        (PATH, "0->1, 1->3", [0, 1, 3]),
        (PATH, "(0,1), (1,3)", [0, 1, 3]),
        (PATH, "0->1->3, with a weight of 1 + 2 = 3", [0, 1, 3]),
        (PATH, "0->1->3 (0->1 weighs 1, 1->3 weighs 2)", [0, 1, 3]),
        (PATH, "From 0 to 3: 0, 1, and 3", [0, 1, 3]),
        (PATH, "0->1->3 or 0->2->3", None),
        (PATH, "0->1->3 (or 0->4->3)", None),
        (PATH, "0->1->...->4->3", None),
        (PATH, "...->0->1->3", None),
        (PATH, "1. Node 0\n2. Node 1\n3. Node 3", [0, 1, 3]),
        (PATH, "- 0\n- 1\n- 3", [0, 1, 3]),
        (PATH, "No path", None),
        (PATH, "<ol><li>0</li><li>1</li><li>3</li></ol>", [0, 1, 3]),
        (PATH, "0->1<path>4</path>0->3", None),
        (FLOW, "2<sup>3</sup>", None),
        (PATH, "0->" + "9" * 5000, None),
        (PATH, "0->1->3->" + "9" * 5000, None),
        (CLASS, "class 2", 2),
        (CLASS, "2", 2),
        (CLASS, "Node 0 belongs to **Class 2**.", 2),
        (CLASS, "Class 2 or Class 1", None),
        (CLASS, "Class 2 or 1", None),
        (CLASS, "2.5", None),
        (GNN, "0: [1, 2]; 1: [0, 3]", {0: [1, 2], 1: [0, 3]}),
        (GNN, "node 1: (0,3)\nnode 0: (1.0, 2)", {0: [1, 2], 1: [0, 3]}),
        (GNN, '{"0": [1, 2], "1": [0, 3]}', {0: [1, 2], 1: [0, 3]}),
        (GNN, "[[1 2], [0 3]]", {0: [1, 2], 1: [0, 3]}),
        (GNN, "0: [1, 0] + [0, 2] = [1, 2]\n1: [0, 3]", {0: [1, 2], 1: [0, 3]}),
        (GNN, "0: [1, 2]; 1: [0, 3]; 0: [9, 9]", None),
    ],
    ids=lambda value: value.task if isinstance(value, Question) else str(value)[:40],
)
def test_tags_may_hold_any_spelling_of_one_answer(question, content, parsed):
    assert grade(question, f"<answer>{content}</answer>").parsed == parsed


@pytest.mark.parametrize(
    ("question", "reply", "parsed"),
    [
        (CONNECTED, "Yes", "yes"),
        (CONNECTED, "A: **No**, they are apart.", "no"),
        (CONNECTED, "Yes, there is a path. There is no path of one step.", "yes"),
        (CONNECTED, "<answer>Yes", "yes"),
        (CONNECTED, "<think>No. Hmm.</think>Yes.", "yes"),
        (CONNECTED, WORK + "Therefore, yes, they are connected.", "yes"),
        (CONNECTED, WORK + "**Answer:** No", "no"),
        (CONNECTED, WORK + "So the answer is yes.\nI hope this helps.\nAsk again.\nBye.", "yes"),
        (CONNECTED, "No, at first.\n" + WORK + "The final answer is yes.", "yes"),
        (CONNECTED, "There is a path between node 0 and node 2.", "yes"),
        (CONNECTED, "Yes. Wait, no.", None),
        (CONNECTED, "Yes or no? Let me think", None),
        (CONNECTED, "Yes.\n" + WORK + "The answer is no.", None),
        (CONNECTED, "No direct edge joins 0 and 2, so we look at", None),
        (CONNECTED, "Node 0 is next to node 1.", None),
        (CONNECTED, WORK + "Is node 3 visited? No.", None),
        (CONNECTED, "<think>Yes, it could be.\nYes, I think that", None),
        (CONNECTED, "A path joins node 0 and node 2.", "yes"),
        (CONNECTED, "A path between 0 and 2 does not exist.", "no"),
        (CONNECTED, "There is no path of length 1, so we go on", None),
        (CYCLE, "The graph contains no cycles.", "no"),
        (CYCLE, "The graph does not have a cycle.", "no"),
        (CYCLE, "There is a cycle: 0-1-2-0.", "yes"),
        (CYCLE, WORK + "In conclusion, there isn't a cycle in this graph.\n\n---", "no"),
        (CYCLE, "No cycle has been found, so continue with", None),
        (CYCLE, "If a node repeats, the answer is yes.", None),
        (CYCLE, "There is a cycle if a node is visited twice", None),
        (CYCLE, " Yes, there is a cycle in the graph. The cycle is 0-1-", "yes"),
        (FLOW, " 12.", 12),
        (FLOW, "12\n\nIt is the sum of two paths.", 12),
        (FLOW, "The maximum flow from node 0 to node 3 is 12.", 12),
        (FLOW, "The flow is 12.", 12),
        (FLOW, "The answer is 12 because 7 + 5 add up.", 12),
        (FLOW, WORK + "**Final answer:**\n\n$$\n12\n$$\n" + WORK * 2, 12),
        (FLOW, WORK + "The maximum flow is:\n\n7 + 5 = 12", 12),
        (FLOW, WORK + "$$\\boxed{12}$$", 12),
        (FLOW, "To find the maximum flow, follow these steps:\n1.", None),
        (FLOW, "1. Find a path from the source", None),
        (FLOW, "The maximum flow from node 0 to node 3 is", None),
        (FLOW, WORK + "The maximum flow on this path is 5", None),
        (FLOW, WORK + "Total flow so far = 7", None),
        (FLOW, "The maximum flow is 12 or 14.", None),
        (FLOW, "1\n2\n3\n4", None),
        (MATCHING, "At most 2 hosts can be matched.", 2),
        (MATCHING, "There are 2 hosts numbered from 0 to 1", None),
        (PATH, "0->1->3", [0, 1, 3]),
        (PATH, "0 1 3", [0, 1, 3]),
        (PATH, WORK + "The shortest path is 0 → 1 → 3.\nIts weight is 3.", [0, 1, 3]),
        (PATH, "Try 0->4->3.\n" + WORK + "So the shortest path is 0->1->3.", [0, 1, 3]),
        (PATH, WORK + "The path is 0, 1, 3 with weight 3.", [0, 1, 3]),
        (PATH, WORK + "Path A: 0->1->3\nPath B: 0->4->3", None),
        (PATH, WORK + "0->1->3 is not possible", None),
        (PATH, "The shortest path from node 0 to node 3 is", None),
        (PATH, "The nodes are 0, 1, 2, 3, 4", None),
        (CLASS, "Class 2.", 2),
        (CLASS, WORK + "So node 0 most likely belongs to Class 2.", 2),
        (CLASS, "Node 0 has 2 neighbours", None),
        (GNN, WORK + "Node 0: [1, 2]\nNode 1: [0, 3]", {0: [1, 2], 1: [0, 3]}),
        (GNN, WORK + "".join(f"{n}: [{n}]\n" for n in range(9)), {n: [n] for n in range(9)}),
        (GNN, "0: [1, 2]; 1: [0, 3].\nEach is a sum.", {0: [1, 2], 1: [0, 3]}),
    ],
    ids=lambda value: value.task if isinstance(value, Question) else str(value)[-40:],
)
def test_without_tags_only_an_unambiguous_answer_counts(question, reply, parsed):
    verdict = grade(question, reply)
    assert (verdict.parsed, verdict.tagged) == (parsed, False)


@pytest.mark.parametrize("question", EVERY_FORM, ids=lambda question: question.task)
@pytest.mark.parametrize("piece", ["<answer>", "</answer>", "9", "(", " ", "\\boxed{", "-", "max "])
def test_a_model_stuck_in_a_loop_gives_no_answer(question, piece):
    assert grade(question, piece * 20_000).parsed is None
    assert grade(question, f"<answer>{piece * 20_000}</answer>").parsed is None


PIECES = [
    *"0123 ,.:;=()[]{}$-\n²٣e", "->", "yes", "no", "Class ", "node ", "<answer>", "</answer>",
    "\\boxed{", " or ", "answer is ", "1e999", "9" * 400,
]  # fmt: skip


@settings(max_examples=200, deadline=None, derandomize=True)
@given(texts_of(PIECES))
def test_any_text_gets_a_verdict_that_json_can_hold(text):
    assert_has_a_verdict(text, EVERY_FORM)


@settings(deadline=None, derandomize=True)
@given(st.floats(0, 1e30))
def test_a_number_reads_back_as_it_was_spelled(number):
    form = PROBLEMS["max_flow"].form
    assert form.load(form.spell(number)) == number


def test_real_tagged_replies_are_read_as_their_own_harness_read_them():
    with gzip.open(public_data("tagged-replies.jsonl.gz")) as file:
        rows = [json.loads(line) for line in file]
    agreed = sum(grade(CYCLE, row["reply"]).parsed == row["says"] for row in rows)
    assert agreed >= 0.99 * len(rows) > 0
