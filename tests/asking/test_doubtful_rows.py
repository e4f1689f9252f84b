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
