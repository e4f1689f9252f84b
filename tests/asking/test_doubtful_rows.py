"""A solver leaves alone the rows, headings and columns that may mean something else."""

import pytest

from dynamictrf import UserError, ask, context


@pytest.mark.parametrize(
    ("heading", "on", "off"),
    [
        ("in_service", "1", "0"),
        ("status", "accepted", "pending"),
        ("Zustand", "offen", "zu"),
        ("valid_until", "", "2020-01-01"),
        ("end_date", "9999-12-31", "2020-01-01"),
    ],
)
def test_a_row_that_is_off_or_has_ended_is_no_verified_edge_and_is_shown_so(
    graph_file, heading, on, off
):
    graph = graph_file(f"from,to,type,{heading}\nA,B,road,{on}\nB,C,road,{off}\n")
    with pytest.raises(UserError, match=f"column '{heading}'"):
        ask(graph, "Can I get from A to C?", dry_run=True)
    assert f') "{heading} {off}"' in context(graph, "Can I get from A to C?").text


@pytest.mark.parametrize(
    "text",
    [
        "from,to,start_date,end_date\nA,B,2001-01-01,2002-01-01\nB,C,2002-01-01,2003-01-01\n",
        "from,to,status\nA,B,200\nB,C,301\n",
        "task,depends on,id,status\nA,B,1,open\nB,C,2,done\n",
        "C <- B\nB <-- A\n",
        "from,to,mutual\nC,B,TRUE\nB,A,TRUE\n",
    ],
)
def test_a_path_is_verified_where_every_row_holds_and_its_direction_is_told(
    answered, graph_file, text
):
    assert answered(graph_file(text), "Is there a path from A to C?", "yes").verified


def test_a_passive_heading_leaves_open_which_way_a_path_runs(answered, graph_file):
    graph = graph_file("service,called_by\nauth,web\ndb,auth\n")
    answer = answered(graph, "Can web reach db?", "no")
    assert (answer.correct, answer.right_answer) == (
        None,
        "no with --directed, and yes with --reverse",
    )
    assert answered(graph, "Can web reach db?", "yes", reverse=True).verified


def test_two_kinds_of_node_and_a_value_are_no_triples(answered, graph_file):
    graph = graph_file("student,course,grade\nAnn,Math,A\nAnn,Art,B\nDi,Art,C\n")
    assert answered(graph, "How many nodes are there?", "4").verified


def test_weights_in_several_units_are_not_added_up(graph_file):
    graph = graph_file("from,to,distance,unit\nA,B,500,m\nB,C,500,m\nA,C,5,km\n")
    with pytest.raises(UserError, match="several units"):
        ask(graph, "What is the shortest way from A to C?", dry_run=True)


@pytest.mark.parametrize("column", ["departure_time", "on_time_pct", "time_saved"])
def test_a_time_that_is_no_duration_is_not_added_up(answered, graph_file, column):
    graph = graph_file(f"from,to,{column}\nA,B,90\nB,C,90\nA,C,5\n")
    assert answered(graph, "What is the fastest way from A to C?", "0->1->2").correct is None


@pytest.mark.parametrize(
    "text",
    [
        "X,Y\nA,B\nB,C\n",
        "a,b\nC,D\nD,E\n",
        "app,db,notes\nweb,db,new\napi,db,old\n",
        "id1,id3\nu1,u2\nu2,u3\n",
        "app,db,port\nweb,db,1\napi,db,2\n",
        "L2,L3\nsw-1,gw-1\nsw-2,gw-1\n",
    ],
)
def test_a_first_row_that_is_unlike_the_others_is_not_taken_for_an_edge(graph_file, text):
    with pytest.raises(UserError, match="--header or --no-header"):
        ask(graph_file(text), "How many nodes are there?", dry_run=True)


@pytest.mark.parametrize("first", ["app,db", "app,db,", "hosts,db", "db,table"])
def test_a_first_row_that_may_be_a_header_verifies_only_what_it_cannot_change(
    answered, graph_file, first
):
    graph = graph_file(f"{first}\nweb,db\napi,db\n")
    nodes = answered(graph, "How many nodes are there?", "4")
    assert (nodes.correct, nodes.right_answer) == (None, "4 with --no-header, and 3 with --header")
    assert answered(graph, "How many edges are there?", "3").correct is None
    assert answered(graph, "How many nodes are there?", "4", header=False).verified
    assert answered(graph, "How many connected components are there?", "1").verified
    only_there = first.replace("db", "").strip(",")
    assert answered(graph, f"Are {only_there} and db adjacent?", "yes").verified


@pytest.mark.parametrize(
    "text",
    [
        "A,B\nC,D\n",
        "Ann,Bo\nCy,Bo\nDi,Bo\n",
        "web,db\napi,db\ncron,db\n",
        "app,db\nweb,app\ndb,disk\n",
        "TP53,MDM2\nBRCA1,BARD1\n",
        "a@x.org,b@x.org\nc.d@y.org,e-f@y.org\n",
    ],
)
def test_a_plain_list_with_no_header_is_counted_whole(answered, graph_file, text):
    assert answered(graph_file(text), "How many nodes are there?", "4").verified


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("from,to,capacity\nA,B,5\nB,C,0\n", "Can water flow from A to C?"),
        ("from,to,km,speed\nA,B,5,50\nB,C,2,0.0E+00\n", "Can I get from A to C?"),
        ("source,target,rating\nA,B,10\nA,C,-1E+01\n", "Are A and C friends?"),
        ("from,to,flights\nA,B,5\nB,C,0\n", "Can I fly from A to C?"),
        ("from,to,km\nA,B,5\nB,C,inf\n", "Can I get from A to C?"),
        ("source,target,weight\nA,B,1\nA,C,0\n", "Are A and C friends?"),
        ("A,B,1\nA,C,-1\n", "Are A and C friends?"),
    ],
)
def test_an_edge_that_its_value_may_deny_verifies_nothing_that_rests_on_it(
    answered, graph_file, text, question
):
    graph = graph_file(text)
    answer = answered(graph, question, "yes")
    assert answer.correct is None
    assert answer.right_answer == f"yes with --task {answer.task}, and no without those rows"
    assert answered(graph, question, "yes", task=answer.task).verified
    assert answered(graph, question.replace(" C", " B"), "yes").verified
    assert answered(graph, "How many edges are there?", "2").verified


def test_a_pipe_of_no_capacity_beside_an_open_one_leaves_the_way_open(answered, graph_file):
    graph = graph_file("from,to,capacity\nA,B,5\nA,B,0\nB,A,0\n")
    assert answered(graph, "Can I get from A to B?", "yes").verified


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("state", "OK", "TX"),
        ("no_of_tolls", "1", "0"),
        ("up_hill", "1", "0"),
        ("business_unit", "East", "West"),
        ("Type", "Undirected", "Undirected"),
    ],
)
def test_a_column_that_only_looks_like_a_switch_or_a_unit_stops_no_path(
    answered, graph_file, heading, first, second
):
    graph = graph_file(f"from,to,km,{heading}\nA,B,1,{first}\nB,C,2,{second}\n")
    assert answered(graph, "How far is C from A?", "0->1->2").verified


@pytest.mark.parametrize(
    ("heading", "value"), [("Type", "Undirected"), ("status", "open"), ("unit", "km")]
)
def test_a_value_that_names_no_kind_of_edge_leaves_every_edge_a_road(
    answered, graph_file, heading, value
):
    graph = graph_file(f"source,target,km,{heading}\nA,B,1,{value}\nB,C,2,{value}\n")
    assert answered(graph, "How many roads meet at B?", "2").verified


@pytest.mark.parametrize(
    ("column", "best"),
    [("cost_per_trip", "cheapest"), ("time_h", "fastest"), ("end_to_end_latency", "fastest")],
)
def test_a_value_of_the_whole_edge_is_added_up(answered, graph_file, column, best):
    graph = graph_file(f"from,to,{column}\nA,B,1\nB,C,1\nA,C,5\n")
    assert answered(graph, f"What is the {best} way from A to C?", "0->1->2").verified


@pytest.mark.parametrize("header", ["input,output", "cause,effect", "task,successor"])
def test_an_order_is_verified_where_the_headings_say_what_comes_first(answered, graph_file, header):
    graph = graph_file(f"{header}\nmix,bake\nbake,eat\n")
    assert answered(graph, "In what order should I do the tasks?", "0->1->2").verified
    assert answered(graph, "Can eat reach mix?", "no").verified


@pytest.mark.parametrize(
    ("header", "verified"),
    [
        ("person,rival", False),
        ("employee,manager", False),
        ("user_id,friend_id", True),
        ("from,to", True),
    ],
)
def test_a_tie_that_its_heading_names_otherwise_is_no_verified_friendship(
    answered, graph_file, header, verified
):
    graph, flags = graph_file(f"{header}\nAnn,Bo\nCy,Bo\n"), {"header": True, "directed": False}
    assert answered(graph, "Are Ann and Bo friends?", "yes", **flags).verified == verified
    assert answered(graph, "Are Ann and Bo adjacent?", "yes", **flags).verified
