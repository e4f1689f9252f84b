"""The ways in which models end their replies. The replies and their readings are model-labelled."""

import pytest

from dynamictrf.grading import grade
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs

WEIGHTED = ((0, 1, 1), (1, 3, 2), (0, 2, 4), (2, 3, 3), (3, 4, 6))
LINKED = Question(
    "connectivity",
    SmallGraph(5, ((0, 1), (1, 2), (3, 4))),
    TaskInputs(source=0, target=2),
    KnownAnswer.of("yes"),
)
CYCLE = Question("cycle", SmallGraph(4, ((0, 1), (1, 2), (2, 0))), known=KnownAnswer.of("yes"))
PATH = Question(
    "shortest_path",
    SmallGraph(5, WEIGHTED),
    TaskInputs(source=0, target=3),
    KnownAnswer.of("0->1->3"),
)
ORDER = Question(
    "topological_sort", SmallGraph(4, ((2, 0), (0, 3), (3, 1))), known=KnownAnswer.of("2->0->3->1")
)
TOUR = Question(
    "hamilton_path",
    SmallGraph(4, ((0, 2), (2, 1), (1, 3))),
    TaskInputs(source=0),
    KnownAnswer.of("0->2->1->3"),
)
FLOW = Question(
    "max_flow",
    SmallGraph(4, ((0, 1, 4), (1, 3, 5), (0, 2, 6), (2, 3, 3))),
    TaskInputs(source=0, target=3),
    KnownAnswer.of("7"),
)
PAIRS = Question(
    "matching",
    SmallGraph(6, ((0, 3), (1, 3), (2, 4), (2, 5))),
    TaskInputs(hosts=3),
    KnownAnswer.of("2"),
)
CLASS = Question(
    "node_classification",
    SmallGraph(2, ((0, 1),)),
    TaskInputs(target=0, labels=(None, 2)),
    KnownAnswer.of("Class 2"),
)
GNN = Question("gnn", SmallGraph(2, ((0, 1),)), TaskInputs(features=((0, 3), (1, 2)), layers=1))
BEST, SORTED = [0, 1, 3], [2, 0, 3, 1]
WORK = "Let me work through it.\nFirst I list the edges.\nThen I search them.\nThat is done.\n"


def tags(text):
    return f"<answer>{text}</answer>"


def cases(*rows):
    ids = [f"{question.task}:{reply[-50:]}" for question, reply, _ in rows]
    return pytest.mark.parametrize(("question", "reply", "parsed"), rows, ids=ids)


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
    (PATH, tags("\n1. Start at node 0\n2. Go to node 1\n3. Go to node 3\n"), BEST),
    (PATH, tags("1) 0\n2) 1\n3) 3"), BEST),
    (PATH, tags("Step 1: node 0\nStep 2: node 1\nStep 3: node 3"), BEST),
    (PATH, tags("Step 1: 0 -> 1\nStep 2: 1 -> 3"), BEST),
    (PATH, tags("1. From node 0, go to node 1 (weight 1)\n2. From node 1, go to node 3"), BEST),
    (PATH, tags("1. Begin at 0.\n2. Move to 1 with weight 1.\n3. Move to 3.\n4. Stop at 3."), BEST),
    (PATH, tags("1. **Node 0** (start)\n2. **Node 1**\n3. **Node 3** (end)\nTotal: 3"), BEST),
    (PATH, tags("Path:\n* 0\n* 1\n* 3"), BEST),
    (PATH, tags("1. Leave node 0\n2. Pass through node 1\n3. Get to node 3"), BEST),
    (PATH, tags("Start at node 0, go to node 1, then go to node 3."), BEST),
    (PATH, WORK + "The shortest path is:\n1. Node 0\n2. Node 1\n3. Node 3", BEST),
    (PATH, "1. Start at node 0\n2. Go to node 1\n3. Go to node 3", BEST),
    (ORDER, tags("1. Node 2, 2. Node 0, 3. Node 3, 4. Node 1"), SORTED),
    (ORDER, tags("1. 2 2. 0 3. 3 4. 1"), SORTED),
    (ORDER, tags("(1) node 2 (2) node 0 (3) node 3 (4) node 1"), SORTED),
    (ORDER, tags("1. Do node 2\n2. Do node 0\n3. Do node 3\n4. Do node 1"), SORTED),
    (PATH, tags("0->1->3 - weight 3"), BEST),
    (ORDER, tags("1: node 2\n2: node 0\n3: node 3\n4: node 1"), SORTED),
    (ORDER, tags("1st: 2, 2nd: 0, 3rd: 3, 4th: 1"), SORTED),
    (ORDER, tags("First 2, then 0, then 3, and finally 1"), SORTED),
    (
        ORDER,
        tags("1. Node 2 - no incoming edge\n2. Node 0 - after 2\n3. Node 3\n4. Node 1"),
        SORTED,
    ),
    (ORDER, "A valid order is: 1. Node 2, 2. Node 0, 3. Node 3, 4. Node 1", SORTED),
    (ORDER, tags("2, 0, 0, 3, 1"), [2, 0, 0, 3, 1]),
    (PATH, tags("0 -> 1 (weight 1) -> 3"), BEST),
    (PATH, tags("0 -> 1 (1) -> 3 (2)"), BEST),
    (PATH, tags("0 -> 1 [w=1] -> 3 [w=2]"), BEST),
    (PATH, tags("0 --(weight 1)--> 1 --(weight 2)--> 3"), BEST),
    (PATH, tags("0 -1-> 1 -2-> 3"), BEST),
    (PATH, tags("0 (cost: 0) → 1 (cost: 1) → 3 (cost: 3)"), BEST),
    (PATH, tags("0->1->3 = 3"), BEST),
    (PATH, tags("0, 1, 3, total weight 3"), BEST),
    (PATH, tags("Path: 0-1-3\nWeight: 3"), BEST),
    (PATH, tags("0 -> 1 (weight 1) -> 3 (weight 2) -> 4"), [0, 1, 3, 4]),
    (PATH, tags("0-1, 1-3"), BEST),
    (PATH, tags("0-1 and 1-3"), BEST),
    (PATH, tags("[(0, 1), (1, 3)]"), BEST),
    (PATH, tags("(0,1) -> (1,3)"), BEST),
    (PATH, tags("(0, 1, 1), (1, 3, 2)"), BEST),
    (PATH, tags("{0,1}, {1,3}"), BEST),
    (PATH, tags("0 to 1, then 1 to 3"), BEST),
    (PATH, tags("edges 0–1 (1); 1–3 (2)"), BEST),
    (PATH, tags("0->1: 1\n1->3: 2"), BEST),
    (PATH, tags("0-1, 2-3"), None),
    (PATH, tags("from 0 to 3 via node 1"), BEST),
)
def test_a_path_may_come_as_steps_or_edges_and_with_weights(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@cases(
    (FLOW, "$$\\boxed{\\frac{7}{2}}$$", 3.5),
    (FLOW, "\\boxed{\\dfrac{14}{2}}", 7),
    (FLOW, "\\boxed{\\frac72}", 3.5),
    (FLOW, "So the flow is $\\boxed{7\\frac{1}{2}}$.", 7.5),
    (FLOW, "\\boxed{-\\frac{7}{2}}", -3.5),
    (FLOW, "\\boxed{\\text{max flow} = \\mathbf{\\underline{7}}}", 7),
    (FLOW, "\\boxed{\\textbf{\\color{red}{7}}\\ \\text{units}}", 7),
    (FLOW, "\\boxed{7\\text{ units}}", 7),
    (FLOW, "\\boxed{f_{\\max} = 7}", 7),
    (FLOW, "\\boxed{1{,}200}", 1200),
    (FLOW, "\\boxed{\\sqrt{7}}", None),
    (FLOW, "\\boxed{7\\sqrt{2}}", None),
    (FLOW, "\\boxed{7^{2}}", None),
    (FLOW, "\\boxed{7 \\times 10^3}", None),
    (FLOW, "\\boxed{\\geq 7}", None),
    (FLOW, "\\boxed{7\\pi}", None),
    (FLOW, tags("7/2"), 3.5),
    (FLOW, tags("3 1/2"), 3.5),
    (FLOW, tags("3½"), 3.5),
    (FLOW, tags("7/2 = 3.5"), 3.5),
    (FLOW, tags("7/2 (3.5)"), 3.5),
    (FLOW, tags("7/0"), None),
    (FLOW, "\\boxed{7.\\overline{3}}", None),
    (FLOW, "First \\boxed{4}, then \\boxed{3}. The sum is \\boxed{7}.", 7),
    (FLOW, tags("7²"), None),
    (FLOW, tags("3*4"), None),
    (PATH, "\\[ \\boxed{0 \\rightarrow 1 \\rightarrow 3} \\] with weight \\boxed{3}", BEST),
    (PATH, "\\boxed{0->1->3}. The other path, 0->2->3, weighs 7.", BEST),
    (LINKED, "\\boxed{\\text{\\textbf{No}}}", "no"),
    (FLOW, "One route has \\boxed{4} and one \\boxed{3}.\n\nFinal answer: \\boxed{7}", 7),
    (FLOW, "Route 1: \\boxed{4}\nRoute 2: \\boxed{3}\nTotal: \\boxed{7}", 7),
    (FLOW, "Route 1 has \\boxed{4}, route 2 \\boxed{3}, so the flow is \\boxed{7}.", 7),
    (FLOW, "One route has \\boxed{4} and one \\boxed{3}, so the maximum flow is 7.", 7),
    (FLOW, "The upper route has \\boxed{4}. The other has 3. The maximum flow is 7.", 7),
    (FLOW, "One has \\boxed{4}, one \\boxed{3}.\n\n**Final Answer**\n\\[\n\\boxed{7}\n\\]", 7),
    (FLOW, "The sink takes \\boxed{7} or so.\n\nFinal answer: 6", 6),
    (FLOW, "The first path gives \\boxed{4}. In total we get 7.", 7),
    (FLOW, "The source sends \\boxed{10}. The answer is 7.", 7),
    (FLOW, "Route 1: \\boxed{4}\nRoute 2: \\boxed{3}", None),
    (FLOW, "The first route carries \\boxed{4}. Next we need to look at the", None),
    (FLOW, "It is either \\boxed{6} or \\boxed{7}.", None),
    (FLOW, "The answer is \\boxed{6} or \\boxed{7}.", None),
    (FLOW, "The answer is not \\boxed{7}.", None),
    (FLOW, "If edges ran both ways, the answer would be \\boxed{7}.", None),
    (LINKED, "Node 1 joins them. <|begin_of_box|>Yes<|end_of_box|>", "yes"),
    (FLOW, "<think>9</think><answer>4 and 3 make <|begin_of_box|>7<|end_of_box|>.</answer>", 7),
    (FLOW, f"<|begin_of_box|>{tags(7)}<|end_of_box|>", 7),
    (FLOW, "The answer is <|begin_of_box|>\\boxed{7}<|end_of_box|>.", 7),
    (PATH, "Not by 0->2->3. Take <|begin_of_box|>0 → 1 → 3<|end_of_box|>", BEST),
)
def test_the_box_that_holds_the_result_is_read_whole(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@cases(
    (PAIRS, "2 hosts can be given a task.", 2),
    (PAIRS, "Two hosts can be matched at most.", 2),
    (PAIRS, "2 of the 3 hosts can get a task.", 2),
    (PAIRS, "Only 2 out of 3 hosts can be assigned.", 2),
    (PAIRS, "2 hosts can each get one task, and 1 is left over.", 2),
    (PAIRS, "There are 3 hosts, but only 2 can be matched.", 2),
    (PAIRS, "Hosts 0 and 1 both want task 3. So 2 hosts can get a task that they want.", 2),
    (PAIRS, "2 hosts want task 3.", None),
    (PAIRS, "2 hosts cannot get a task.", None),
    (PAIRS, "There are 3 hosts and 3 tasks.", None),
    (PAIRS, "Host 2 gets task 4.", None),
    (PAIRS, "The size of the largest matching is 2.", 2),
    (PAIRS, "The maximum number of hosts that can get a task that they want is 2.", 2),
    (PAIRS, "The maximum matching has size 2.", 2),
    (PAIRS, "applicant 0: job 3\napplicant 2: job 4\nThat gives 2 applicants a job.", 2),
    (PAIRS, "host 0: task 3\nhost 2: task 5\nThis way, 2 hosts can find the task they want.", 2),
    (PAIRS, "Host 0 -> Task 3\nHost 2 -> Task 5\nTotal: 2", 2),
    (FLOW, "7 units can flow from node 0 to node 3.", 7),
    (FLOW, "At most 7 units of flow can reach node 3.", 7),
    (FLOW, "7 is the maximum flow.", 7),
    (FLOW, "The answer to this question is 7.", 7),
    (FLOW, WORK + "Adding both gives a maximum flow of 7.", 7),
    (FLOW, WORK + "Total flow = 4 + 3 = 7", 7),
    (FLOW, WORK + "**Maximum flow: 7**\n\nI hope this helps! Let me know if you need more.", 7),
    (FLOW, WORK + "### Final Answer\n\n7", 7),
    (FLOW, WORK + "Thus, the maximum flow is 7. The cut proves it. It has 2 edges. Both fill.", 7),
    (FLOW, "The maximum flow from node 0 to node 3 is 7 units. We send 4 units to node 1.", 7),
    (FLOW, "The flow to node 1 is 4. Thus, the maximum flow from node 0 to node 3 is 7 units.", 7),
    (FLOW, '```json\n{"steps": "4 + 3", "answer": 7}\n```', 7),
    (FLOW, '{"max_flow": 7}', 7),
    (FLOW, tags("First 4 go up. Then 3 go down. So the maximum flow is 7."), 7),
    (CYCLE, "The edges (0,1), (1,2), (2,0) form a cycle, so yes, there is a cycle.", "yes"),
    (CYCLE, "Nodes 0, 1 and 2 form a cycle.", "yes"),
    (CYCLE, "Looking at the edges, yes, a cycle exists.", "yes"),
    (CYCLE, "Were a node reached twice, then yes, there is a cycle.", None),
    (CYCLE, "Assuming that 0-2 is an edge, the answer is yes.", None),
    (CYCLE, "There is a cycle in this graph. It runs 0-1-2-0.", "yes"),
    (CYCLE, WORK + "Since every edge leads to a new node, the graph is acyclic.", "no"),
    (CYCLE, WORK + "No node repeats, so no, there is none.", "no"),
    (CYCLE, WORK + "The graph **does** contain a cycle (0-1-2-0).", "yes"),
    (CYCLE, "If some node is reached twice, then yes, there is a cycle.", None),
    (CYCLE, "If a node repeats, yes; otherwise, no.", None),
    (CYCLE, "We need to check whether there is a cycle.", None),
    (CYCLE, "After the search we can conclude that there is no cycle in this graph.", "no"),
    (CYCLE, "These edges do not form a cycle.", None),
    (LINKED, "Node 0 is linked to node 1, and 1 to 2, so the answer is yes.", "yes"),
    (LINKED, "Node 0 and node 2 are not in the same connected block, so the answer is no.", "no"),
    (LINKED, "There is no direct edge, but there is a path via node 1.", "yes"),
    (LINKED, WORK + "Therefore, the two nodes are not connected.", "no"),
    (LINKED, "They are joined through node 1, so yes.", "yes"),
    (LINKED, "The answer to your question is no.", "no"),
    (LINKED, '{"answer": true}', "yes"),
    (LINKED, "Yes<|im_end|>", "yes"),
    (PATH, "0,1,3 weighs 3,\n0,2,3 weighs 7.\nThe weight of path 0,1,3 is the smallest, so the "
     "shortest path from node 0 to node 3 is 0,1,3 with a total weight of 3.", BEST),
    (PATH, "The shortest path from node 0 to node 3 is node 0 to node 1 to node 3.", BEST),
    (PATH, "The shortest path from node 0 to node 3 is through node 1, with a weight of 3.", BEST),
    (PATH, "The shortest path is 0->1->3. Edge 0->1 weighs 1, and 1->3 weighs 2.", BEST),
    (PATH, '{"path": [0, 1, 3], "weight": 3}', BEST),
    (PATH, WORK + "The shortest path is:\n\n```\n0 -> 1 -> 3\n```", BEST),
    (ORDER, "The solution is: 2,0,3,1.", SORTED),
    (ORDER, "One order is 2, 0, 3, 1, but other orders may work too.", SORTED),
    (TOUR, "Yes. The path can be: 0,2,1,3", [0, 2, 1, 3]),
    (CLASS, "Its neighbours are in Class 1, so node 0 most likely belongs to Class 2.", 2),
    (GNN, WORK + "The answer is:\nnode 0: [1,2]\nnode 1: [0,3]", {0: [1, 2], 1: [0, 3]}),
)  # fmt: skip
def test_a_conclusion_in_prose_is_read(question, reply, parsed):
    assert grade(question, reply).parsed == parsed


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ("host 0: task 3\nhost 2: task 4", "correct"),
        ("(1, 3), (2, 5)", "correct"),
        ("host 0: job 2", "one of the pairs is not an edge"),
        ("host 0: task 3", "the answer is 2"),
        ("0->3, 1->3", "two of the pairs share a node"),
    ],
)
def test_a_matching_given_as_pairs_is_checked_and_counted(pairs, reason):
    assert grade(PAIRS, tags(pairs)).reason == reason
    assert grade(PAIRS, pairs).reason == reason
