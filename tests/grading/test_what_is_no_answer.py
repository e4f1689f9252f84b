"""What a reply says besides its answer. The replies and their readings are model-labelled."""

import pytest

from dynamictrf.grading import grade
from dynamictrf.question import Question
from tests.support.replies import (
    BEST,
    CLASS,
    CYCLE,
    FLOW,
    GNN,
    LINKED,
    ORDER,
    PAIRS,
    PATH,
    TOUR,
    WORK,
    asked,
    cases,
    tags,
)


@cases(
    (PATH, "There is no path between 0 and 3.", None),
    (PATH, tags("There is no path from node 0 to node 3"), None),
    (PATH, tags("Node 3 cannot be reached from node 0."), None),
    (PATH, tags("Nodes 0 and 3 are not connected"), None),
    (PATH, tags("0 and 3 lie in separate components"), None),
    (PATH, tags("No path (0 -> 3)"), None),
    (PATH, tags("No path exists. The closest is 0->1."), None),
    (PATH, tags("0 -> 3 is impossible"), None),
    (PATH, tags("It is impossible to get from 0 to 3"), None),
    (PATH, tags("not 0->1->3"), None),
    (PATH, "I could not find a route from 0 to 3.", None),
    (PATH, "A path between 0 and 3 does not exist.", None),
    (PATH, "The graph lacks a path between nodes 0 and 3.", None),
    (PATH, "The path between 0 and 3 has weight 3.", None),
    (PATH, "We want the shortest path between 0 and 3.", None),
    (PATH, "The shortest path would be 0->1->3, but that edge is missing.", None),
    (PATH, "The shortest path between 0 and 3 is not the direct edge.", None),
    (ORDER, "No valid order exists, because 2 -> 0 -> 3 -> 1 loops.", None),
    (TOUR, "I tried 0->2->1->3, which does not work.", None),
    (TOUR, "We get as far as 0->2->1. There is no Hamiltonian path.", None),
    (PATH, "The shortest path between 0 and 3 is the direct edge.", [0, 3]),
    (PATH, "Take the direct edge from node 0 to node 3.", [0, 3]),
    (PATH, tags("0 -> 1 -> 3, and there is no shorter path"), BEST),
    (PATH, tags("0->1->3 (not 0->2->3)"), BEST),
    (PATH, tags("0->1->3, not 0->2->3"), BEST),
    (PATH, tags("0 -> 1 -> 3; nothing is shorter"), BEST),
    (PATH, "The shortest path from 0 to 3 goes directly through node 1.", BEST),
    (PATH, "0->2->3 weighs 7. So the answer is 0->1->3.", BEST),
    (PATH, tags("0->1->3; no other route is lighter"), BEST),
    (PATH, tags("There is no direct edge, so 0->1->3"), BEST),
    (PATH, "There is no direct edge between 0 and 3, so the shortest path is 0, 1, 3.", BEST),
    (PATH, "The shortest path is 0->1->3. No path is lighter.", BEST),
    (TOUR, "The path 0->2->1->3 visits every node with no repeats.", [0, 2, 1, 3]),
    (FLOW, "The maximum flow is not 7.", None),
    (FLOW, "I do not think the answer is 7.", None),
    (FLOW, "The maximum flow is 7, and no more can be sent.", 7),
    (FLOW, "Since no augmenting path is left, the maximum flow is 7.", 7),
    (CLASS, "Node 0 is not in Class 2.", None),
)
def test_what_a_reply_denies_is_not_its_answer(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@cases(
    (FLOW, tags("Unknown (the graph has 7 edges)"), None),
    (FLOW, tags("Cannot be determined (see edge 7)"), None),
    (FLOW, tags("N/A (7)"), None),
    (FLOW, tags("N/A - there are 7 nodes"), None),
    (FLOW, tags("The graph has 7 edges"), None),
    (FLOW, tags("Unclear, the picture shows 7 arrows"), None),
    (FLOW, tags("See step 7"), None),
    (FLOW, "The maximum flow uses node 2, where the limit is 7.", None),
    (FLOW, "The maximum flow through node 2 is 3.", None),
    (FLOW, "Adding the two routes gives a total flow of 7.", 7),
    (FLOW, tags("7: 4 through node 1 and 3 through node 2"), 7),
    (FLOW, "The maximum flow is limited by a pipe whose size is 7.", None),
    (FLOW, "The maximum flow depends on the cut, and the number of edges is 7.", None),
    (FLOW, "The largest capacity in the graph is 7.", None),
    (FLOW, "The maximum flow is bounded by the capacity into the sink, which is 7.", None),
    (FLOW, "The flow along the upper route is 4.", None),
    (FLOW, "The flow from node 0 to node 1 is 4. Next we look at", None),
    (FLOW, "We can send 4 units from node 0 to node 1.", None),
    (FLOW, "The maximum flow is at least 7.", None),
    (FLOW, "The maximum flow is less than 7.", None),
    (FLOW, "The maximum flow is between 6 and 7.", None),
    (FLOW, "The maximum flow is 7 after 2 rounds of augmenting.", 7),
    (FLOW, "The maximum flow is 7 (4 by node 1 and 3 by node 2).", 7),
    (FLOW, "The maximum flow is 7 units, using 2 paths.", 7),
    (FLOW, "The maximum flow is 7, which equals the cut of 2 edges.", 7),
    (FLOW, "After 2 rounds, the maximum flow from 0 to 3 is 7.", 7),
    (FLOW, "The maximum flow (over all 4 edges) is 7.", 7),
    (FLOW, "The answer is 7, with 4 on one route and 3 on the other.", 7),
    (FLOW, tags("7, using 2 routes"), 7),
    (FLOW, tags("7 units over 2 paths"), 7),
    (FLOW, tags("7. Node 1 passes 4 and node 2 passes 3."), 7),
    (FLOW, tags("7\nThe cut has 2 edges."), 7),
    (FLOW, tags("7 - the cut has 2 edges"), 7),
    (FLOW, tags("7; 4 go through node 1"), 7),
    (FLOW, tags("7, since no third path exists"), 7),
    (FLOW, tags("7, not 9"), 7),
    (FLOW, tags("7 (4 + 3)"), 7),
    (FLOW, tags("f = 7"), 7),
    (FLOW, tags("min(4, 5) + min(6, 3) = 7"), 7),
    (FLOW, tags("7, or 8 with the other route"), None),
    (FLOW, tags("7, maybe 8"), None),
    (FLOW, tags("7, but it could be 8"), None),
    (FLOW, tags("7 if edges run both ways"), None),
    (FLOW, tags("7 to 9"), None),
    (FLOW, tags("7 and 8"), None),
    (FLOW, tags("7 or more"), None),
    (FLOW, tags("4 + 3"), None),
    (PAIRS, tags("2, with host 1 left out"), 2),
    (PAIRS, tags("2 of the 3 hosts"), 2),
)
def test_a_number_in_a_remark_is_not_the_answer(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("<THINKING>", "</THINKING>"),
        ("<thought>", "</thought>"),
        ("<reasoning>", "</reasoning>"),
        ("<scratchpad>", "</scratchpad>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<|channel>thought\n", "<channel|>"),
    ],
)
@pytest.mark.parametrize("draft", [tags(9), "\\boxed{9}", "Final answer: 9."])
def test_an_answer_drafted_while_thinking_does_not_count(opens, closes, draft):
    def parsed(reply):
        return grade(FLOW, reply).parsed

    assert parsed(f"{opens}{draft}{closes}The answer is 7.") == 7
    assert parsed(f"{draft}{closes}\nThe maximum flow is 7.") == 7
    assert parsed(f"{opens}a{closes}{tags(7)}{opens}{draft}{closes}") == 7
    assert parsed(f"{tags(7)}{opens}{draft}") == 7
    assert parsed(f"{opens}{draft} Let me check the") is None
    assert parsed(f"{opens}{draft}{closes}I cannot tell.") is None
    assert "thinking" in grade(FLOW, f"{opens}{draft}{closes}").reason


@cases(
    (FLOW, f"analysisMaybe {tags(9)}.assistantfinalThe answer is 7.", 7),
    (FLOW, f"I will not use <think> tags. {tags(7)}", 7),
    (FLOW, f"Put the number in tags, in this form: {tags(3)}.", None),
    (FLOW, f"{tags(7)}\nPut the number in tags, in this form: {tags(3)}.", 7),
    (FLOW, f"Here it is in the form asked for: {tags(7)}", 7),
    (PATH, f"Put your answer in tags, in this form: {tags('0->1->3')}.", None),
    (LINKED, f"Put your answer in tags: {tags('Yes')} or {tags('No')}.\nYes", "yes"),
    (LINKED, "Does a path join node 0 and node 2?", None),
    (LINKED, "Does a path join node 0 and node 2?\nYes.", "yes"),
    (PAIRS, "A host can take only one task, and a task can go to only one host.", None),
    (PAIRS, "At most how many hosts can get a task that they want?", None),
    (PAIRS, "host 0 wants task 3\nhost 2 wants task 4", None),
    (GNN, "Each node has an embedding:\n0: [0, 3]\n1: [1, 2]", None),
    (LINKED, "The answer is yes.\nQ: Does a path join 0 and 4?\nA: The answer is no.", "yes"),
    (LINKED, f'```python\nif seen:\n    print("{tags("Yes")}")\n```', None),
    (FLOW, "```python\ndef flow():\n    answer = 0\n    return answer\n```", None),
    (FLOW, f"```python\nimport networkx\n{tags(7)}", 7),
)
def test_echoes_and_programs_are_not_answers(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@cases(
    (FLOW, f"{tags(9)} Wait, that is wrong. The answer is 7.", 7),
    (FLOW, f"{tags(9)}\nSorry, I made a mistake. Let me look at", None),
    (FLOW, f"I made a mistake above. {tags(7)} That is correct.", 7),
    (FLOW, "The answer is 9. Actually, one edge is narrow, so the answer is 7.", 7),
    (FLOW, "The maximum flow is 9.\nCorrection: the maximum flow is 7.", 7),
    (FLOW, "\\boxed{9}\nOops, that's not right. It is 7.", 7),
    (FLOW, "The answer is 9. The answer is 7.", None),
    (FLOW, "One might think the answer is 9, so the answer is 7.", 7),
    (FLOW, "Maybe the answer is 7.", None),
    (FLOW, "The maximum flow might be 7.", None),
    (FLOW, "Is the maximum flow 7?", None),
    (FLOW, f"{tags(6)} or maybe {tags(7)}", None),
    (LINKED, "Yes. Wait, on a closer look the answer is no.", "no"),
    (LINKED, tags("Maybe yes"), None),
    (LINKED, tags("I cannot say yes"), None),
    (CYCLE, "Yes, there is no cycle.", None),
    (PATH, "The shortest path is 0->1->3 or 0->2->3.", None),
    (PATH, "The shortest path is either 0, 1, 3 or 0, 2, 3.", None),
    (PATH, "The candidates are:\n1. 0->1->3\n2. 0->2->3", None),
    (PATH, tags("1. 0->1->3\n2. 0->2->3"), None),
    (PATH, tags("[0, 1, 3], [0, 2, 3]"), None),
    (PATH, WORK + "Let me try 0->1->3", None),
)
def test_a_withdrawn_hedged_or_doubled_answer_does_not_count(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@cases(
    (PAIRS, "Here are the answers:\n\n1. 2 hosts can get a task.", 2),
    (PAIRS, "Answer:\n1. We list the hosts.\n2. We list the tasks.", None),
    (FLOW, "The answer is 1. Only one route is open.", 1),
    (FLOW, "To find the flow, we can use a search. We start with 4 units.", None),
    (FLOW, "The flow from node 1 to node 2 is 4.", None),
    (FLOW, "The answer is 7. The flow from node 0 to node 1 is 4.", 7),
    (FLOW, "The answer is 7. 4 units go by the upper way.", 7),
    (FLOW, "The answer is 7.\nThe maximum flow is 9.", None),
    (FLOW, "7\n\nThe maximum flow is 9.", None),
    (LINKED, "There is a path between node 3 and node 4.", None),
    (LINKED, "No. Nodes 3 and 4 are connected.", "no"),
    (LINKED, "The answer is yes. The graph is disconnected.", "yes"),
    (LINKED, "No, I cannot tell.", None),
    (CYCLE, "The answer is: Yes\n\nThe graph does not contain a cycle.", None),
    (CYCLE, "Yes, the graph is undirected. It does not contain a cycle.", None),
    (PATH, "The shortest path from node 2 to node 4 is 2->3->4.", None),
    (TOUR, "The path between 2 and 3 must be from 3 to 1.", None),
)
def test_only_one_statement_about_the_question_s_nodes_counts(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


KITE = {"nodes": 4, "edges": [[0, 1], [1, 2], [2, 0], [2, 3]]}
EDGES = Question.from_row(KITE | {"task": "edge_count"})
DEGREE = Question.from_row(KITE | {"task": "node_degree", "source": 2})
CALLERS = asked("How many services call Ledger?", "2", "Cart|calls|Ledger; Search|calls|Ledger")


@cases(
    (EDGES, "A complete graph has 10 edges.", None),
    (EDGES, "A tree with 5 nodes has 4 edges.", None),
    (EDGES, "The largest component has 3 edges.", None),
    (EDGES, "There are 2 missing edges.", None),
    (EDGES, "The maximum possible number of edges is 6.", None),
    (EDGES, "The graph with 4 nodes has 4 distinct edges.", 4),
    (EDGES, "A complete graph has 6 edges. This graph has 4 edges.", 4),
    (DEGREE, "The average degree is 2.", None),
    (DEGREE, "The sum of degrees is 8.", None),
    (DEGREE, "The degree of the graph is 3.", None),
    (DEGREE, "Most nodes have 2 neighbours.", None),
    (DEGREE, "Its degree is 3.", 3),
    (FLOW, "The minimum flow is 0.", None),
    (CALLERS, "The average number of services is 3.", None),
    (CALLERS, "Ledger has 2 callers.", 2),
    (CYCLE, "Yes, I can help with that.", None),
    (CYCLE, "Yes! I'd be happy to help. The graph has no cycle.", "no"),
    (CYCLE, "No, I can't see the picture.", None),
    (CYCLE, "Yes, that is a good question.", None),
    (CYCLE, "Yes, we can check that 0-1-2-0 is one.", "yes"),
    (CYCLE, "Yes, I can see one.", "yes"),
)
def test_a_number_or_a_yes_about_something_else_is_no_answer(question, reply, parsed):
    assert grade(question, reply).parsed == parsed
