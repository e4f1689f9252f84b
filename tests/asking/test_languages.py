"""A reply in another language is right or ungraded, and is called wrong only if it is."""

import pytest

from dynamictrf import routed_messages

TRIANGLE = "node1,node2\na,b\nb,c\nc,a\n"


@pytest.mark.parametrize(
    ("question", "reply", "correct"),
    [
        *(("Is there a cycle?", f"<answer>{w}</answer>", True) for w in ("Áno", "Jā", "Y")),
        *(("Is there a cycle?", f"<answer>{w}</answer>", None) for w in ("Oo", "Bai", "ஆம்")),
        ("Is there a cycle?", "Grafu hii ina mzunguko mmoja.", None),
        ("How many nodes are there?", "<answer>drei</answer>", None),
        ("Is there a cycle?", "<answer>Nē</answer>", False),
        ("Is there a cycle?", "<answer>Ja oder Nein</answer>", False),
        ("Is there a cycle?", "That is a graph with some edges.", False),
        ("Is there a cycle?", "<answer>unknown</answer>", False),
        ("Is there a cycle?", "<answer></answer>", False),
    ],
)
def test_words_that_cannot_be_read_are_not_called_wrong(graph_file, question, reply, correct):
    answer = routed_messages(graph_file(TRIANGLE), question).read(reply)
    assert (answer.correct, answer.verified) == (correct, correct is True)
    assert answer.right_answer in ("yes", "3")


def test_the_command_says_why_it_did_not_grade(cli, study, provider, graph_file):
    provider.responder = lambda call: "<answer>Bai</answer>"
    ran = cli("ask", graph_file(TRIANGLE), "Is there a cycle?", "--experiment", study.file)
    assert "Not graded" in ran.out and "another" in ran.out and "wrong" not in ran.out
