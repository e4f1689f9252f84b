"""An answer is verified only if it is true of the user's graph, however its file is read."""

import pytest

from dynamictrf import UserError, ask, ask_many

CHAIN = "web,auth\nauth,db\n"
ROADS = "from,to,name\nMill,Inn,High St\nMill,Inn,Low Rd\nMill,Farm,Lane\n"
ROLES = ["caller,callee", "parent,child", "src,dst", "sender,receiver"]
SPEEDS = "from,to,{}\nA,B,100\nB,C,100\nA,C,5\n"
UNDIRECTED = {"directed": False}


@pytest.mark.parametrize(
    ("text", "question", "right"),
    [
        *((f"{roles}\n{CHAIN}", "Can db reach web?", "no") for roles in ROLES),
        ("from,to\na,b\nb,a\n", "Is there a cycle?", "yes"),
        (f"caller,callee\n{CHAIN}", "How many nodes are there?", "3"),
    ],
    ids=[*ROLES, "cycle", "count"],
)
def test_headings_that_name_two_roles_decide_what_is_verified(
    answered, graph_file, text, question, right
):
    answer = answered(graph_file(text), question, right)
    assert (answer.right_answer, answer.verified) == (right, True)


@pytest.mark.parametrize(
    ("text", "question", "replies", "both"),
    [
        (CHAIN, "Can db reach web?", "yes no", "yes with --undirected, and no with --directed"),
        (CHAIN, "Is there an edge from auth to web?", "yes no", "yes with --undirected, and no"),
        (CHAIN, "Shortest path from db to web?", "2->1->0", "with --undirected, and none"),
        (CHAIN, "Find a Hamilton path from db.", "2->1->0", "and none with --directed"),
        ("a,b\nb,a\n", "Is there a cycle?", "yes no", "no with --undirected, and yes"),
        ("a,b\nb,a\n", "How many edges are there?", "1 2", "1 with --undirected, and 2"),
        ("a,b\nb,a\n", "How many roads meet at a?", "1 2", "1 with --undirected, and 2"),
        ("S,A,2\nT,A,3\n", "Max flow from S to T?", "0 2", "0 with --directed, and 2 with --und"),
        ("A,B\nA,B\nB,C\n", "How many edges are there?", "2 3", "(--parallel min), and 3 if each"),
        ("A,B\nA,B\n", "Is there a cycle?", "yes no", "(--parallel min), and yes if each"),
        (SPEEDS.format("stars").replace("100", "1"), "Shortest path from A to C?", "0->2 0->1->2",
         "A -> C (total 1) with --weight none"),
    ],
)  # fmt: skip
def test_two_readings_with_different_answers_are_both_given_and_neither_verified(
    answered, graph_file, text, question, replies, both
):
    for reply in replies.split():
        answer = answered(graph_file(text), question, reply, trf="set")
        assert answer.correct is None and answer.checked_by is None
        assert both in answer.right_answer and both in " ".join(answer.notes)


def test_the_command_prints_both_answers_and_a_flag_settles_it(cli, study, provider, graph_file):
    provider.responder = lambda call: "<answer>no</answer>"
    command = "ask", graph_file(CHAIN), "Can db reach web?", "--experiment", study.file
    assert "Unverified" in (out := cli(*command).out) and "no with --directed" in out
    assert "Correct, verified by the exact solver" in cli(*command, "--directed").out
    assert "The model is wrong" in cli(*command, "--undirected").out


def test_a_reply_that_is_right_or_wrong_on_both_readings_is_called_so(answered, graph_file):
    assert answered(graph_file(CHAIN), "Can web reach db?", "yes", trf="set").verified
    assert answered(graph_file(CHAIN), "Can web reach db?", "no", trf="set").correct is False
    assert answered(graph_file(CHAIN), "Shortest path from db to web?", "2->0").correct is False


def test_of_two_shortest_paths_only_the_one_along_the_arrows_is_verified(answered, graph_file):
    square, question = graph_file("A,B\nB,D\nC,A\nC,D\n"), "Shortest path from A to D?"
    along, against = (answered(square, question, path) for path in ("0->1->2", "0->3->2"))
    assert along.verified and against.correct is None and "--directed" in against.notes[-1]


@pytest.mark.parametrize(
    ("question", "known", "right", "wrong"),
    [
        ("Can db reach web?", "no", "no", "yes"),
        ("Can db reach web?", "yes", "yes", "no"),
        ("Shortest path from db to web?", "db -> auth -> web", "2->1->0", "2->0"),
        ("How far is it from db to web?", "2", "2->1->0", "2->0"),
    ],
)
def test_a_rows_answer_is_not_overruled_by_a_solver_that_guessed(
    study, provider, graph_file, question, known, right, wrong
):
    for reply in (right, wrong):
        provider.responder = lambda call, reply=reply: f"<answer>{reply}</answer>"
        file, rows = study.set(model={"revision": reply}).file, [{"question": question}]
        (answer,) = ask_many(graph_file(CHAIN), [rows[0] | {"answer": known}], file)
        assert answer.correct is (reply == right) and answer.checked_by == "answer"


@pytest.mark.parametrize(
    ("text", "question", "flags", "right"),
    [
        ("from,to,capacity\nA,B,5\nA,B,5\nB,C,20\n", "Max flow from A to C?", {}, "10"),
        ("from,to,capacity\nA,B,5\nA,B,5\nB,C,20\n", "Max flow from C to A?", UNDIRECTED, "10"),
        ("from,to,capacity\nA,B,5\nB,A,5\nB,C,20\n", "Max flow from A to C?", UNDIRECTED, "5"),
        ("A,B,5\nA,B,5\nB,C,20\n", "Max flow from A to C?", {"parallel": "max"}, "5"),
        ("A,B,5\nA,B,5\nB,C,20\n", "Max flow from C to A?", {"reverse": True}, "10"),
        ("digraph { A -> B; A -> B }", "Max flow from A to B?", {}, "2"),
        (ROADS, "How many roads meet at Mill?", {}, "3"),
        (ROADS, "How many roads meet at Inn?", {"directed": True}, "2"),
        (ROADS, "How many roads are there?", {}, "3"),
        (ROADS, "What is the degree of Mill?", UNDIRECTED, "3"),
        (ROADS, "What is the out-degree of Mill?", {}, "3"),
        (ROADS, "How many neighbours does Mill have?", UNDIRECTED, "2"),
        (ROADS, "How many successors does Mill have?", {}, "2"),
        (ROADS, "Is there a cycle?", UNDIRECTED, "yes"),
        ("from,to,one way\nA,B,no\nB,C,yes\n", "How many roads are there?", {}, "2"),
        ("from,to,one way\nA,B,no\nB,C,yes\n", "How many roads meet at B?", {}, "2"),
    ],
)
def test_parallel_edges_count_where_they_change_the_answer(
    answered, graph_file, text, question, flags, right
):
    answer = answered(graph_file(text), question, right, **flags)
    assert (answer.verified, answer.right_answer) == (True, right)


def test_the_model_sees_each_parallel_edge_that_it_is_asked_to_count(graph_file):
    path, question = graph_file(ROADS), "How many roads meet at Mill?"
    assert ask(path, question, dry_run=True).prompt.count("(0, 1)") == 2
    with pytest.raises(UserError, match="parallel edges"):
        ask(path, question, dry_run=True, trf="matrix")


@pytest.mark.parametrize(
    ("column", "question"),
    [
        ("speed", "What is the fastest way from A to C?"),
        ("km per hour", "What is the quickest route from A to C?"),
        ("bandwidth", "What is the best path from A to C?"),
        ("reliability", "What is the best route from A to C?"),
        ("km", "What is the fastest way from A to C?"),
        ("minutes", "What is the cheapest way from A to C?"),
        ("toll", "How many km from A to C?"),
        ("speed", "What is the fastest round trip through all the towns?"),
        ("profit", "What is the cheapest way to connect all the towns?"),
        ("km", "What is the maximum flow from A to C?"),
    ],
)
def test_a_column_that_is_not_what_is_asked_for_is_explained_and_not_solved(
    graph_file, column, question
):
    route = ask(graph_file(SPEEDS.format(column)), question, dry_run=True)
    assert route.task == "free" and "--weight" in " ".join(route.notes)
    assert f'weight is its "{column}"' in route.prompt


def test_a_column_that_the_user_names_is_added_up(graph_file):
    path = graph_file(SPEEDS.format("fuel"))
    for question, flags in (("by fuel", {}), ("", {"weight": "fuel"})):
        route = ask(path, f"Cheapest way from A to C {question}?", dry_run=True, **flags)
        assert route.task == "shortest_path" and "cannot" not in " ".join(route.notes)


@pytest.mark.parametrize(
    ("labels", "question", "task"),
    [
        ("likes hates", "Are Ann and Cy friends?", "free"),
        ("hates hates", "Are Ann and Cy friends?", "free"),
        ("likes hates", "Who are Ann's friends?", "free"),
        ("likes hates", "How many friends does Ann have?", "free"),
        ("likes hates", "Who are the mutual friends of Bo and Cy?", "free"),
        ("likes hates", "What is the largest group of people who all know each other?", "free"),
        ("wants refuses", "How many nurses can be assigned to shifts?", "free"),
        ("ferry rail", "Is there a road from Ann to Cy?", "free"),
        ("bus rail", "Can a bus get from Ann to Cy?", "free"),
        ("track motorway", "Can a truck get from Ann to Cy?", "free"),
        ("open closed", "Can I get from Ann to Cy?", "free"),
        ("calls owns", "Are there circular dependencies?", "free"),
        ("friend_of friend_of", "Who are Ann's friends?", "neighbors"),
        ("likes hates", "Who are the neighbours of Ann?", "neighbors"),
        ("likes hates", "Is there a path from Ann to Cy?", "connectivity"),
        ("wants refuses", "What is the maximum matching?", "matching"),
    ],
)
def test_a_question_that_labels_could_decide_is_not_left_to_a_solver(
    graph_file, labels, question, task
):
    text = "source,relation,target\nAnn,{},Bo\nAnn,{},Cy\n".format(*labels.split())
    assert ask(graph_file(text), question, dry_run=True, directed=False).task == task


@pytest.mark.parametrize("flags", [{}, {"names": True}], ids=["default", "names"])
@pytest.mark.parametrize(
    ("question", "reply"), [("Are Ann and Cy friends?", "yes"), ("Who are Ann's friends?", "1, 2")]
)
def test_an_enemy_is_never_a_verified_friend(answered, graph_file, question, reply, flags):
    path = graph_file("source,relation,target\nAnn,likes,Bo\nAnn,hates,Cy\n")
    answer = answered(path, question, reply, **flags)
    assert not answer.verified
    assert "hates" in answer.prompt


def test_a_column_that_may_be_the_labels_is_not_ignored(graph_file):
    path = graph_file("from,to,mode,operator\nA,B,ferry,Red\nB,C,rail,Blue\n")
    with pytest.raises(UserError, match='--relation "mode"'):
        ask(path, "Is there a road from A to B?", dry_run=True)
    assert ask(path, "Is there an edge from A to B?", dry_run=True).task == "edge_existence"


@pytest.mark.parametrize(
    ("column", "question"),
    [
        ("open 1 0", "Can I get from A to C?"),
        ("isActive TRUE FALSE", "Is there a path from A to C?"),
        ("closed 0 1", "How many roads are there?"),
        ("sign 1 -1", "Are B and C friends?"),
        ("friends 1.0 0.0", "Who are B's friends?"),
    ],
)
def test_a_column_that_switches_edges_off_is_not_ignored(graph_file, column, question):
    text = "source,target,{}\nA,B,{}\nB,C,{}\n"
    heading, on, off = column.split()
    with pytest.raises(UserError, match=f"column '{heading}'"):
        ask(graph_file(text.format(heading, on, off)), question, dry_run=True)
    assert ask(graph_file(text.format(heading, on, on)), question, dry_run=True).prompt
