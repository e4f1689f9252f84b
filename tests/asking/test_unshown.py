"""No prompt is bought that lacks what its question asks for, if the file has it."""

from contextlib import nullcontext

import networkx as nx
import pytest

from dynamictrf import UserError, ask, context

MET = "source,relation,target,city\nAnn,met,Bo,Rome\nAnn,met,Cy,Oslo\n"
PAID = "source,relation,target,amount,fee\nAnn,paid,Bo,50,1\nAnn,paid,Cy,70,2\n"
FLIGHTS = "from,to,airline,aircraft\nA,B,KLM,B737\nB,C,SAS,A320\n"


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("employee,manager", "(Ann, has manager, Bo)"),
        ("manager,employee", "(Ann, is manager of, Bo)"),
        ("child,parent", "(Bo, has child, Ann)"),
        ("employee,reports_to", "(Ann, reports to, Bo)"),
        ("src_ip,dst_ip", "(Ann, links to, Bo)"),
    ],
)
def test_headings_that_name_roles_say_what_an_edge_means(graph_file, header, said):
    graph = graph_file(f"{header}\nAnn,Bo\nCy,Bo\n")
    assert said in context(graph, "Who is above Ann?").text
    numbered = ask(graph, "Who is above Ann?", dry_run=True).prompt
    meaning = f'"u {said.split(", ")[1]} v"'
    assert (meaning in numbered) == ("links" not in said) and "Ann" not in numbered


@pytest.mark.parametrize(
    ("text", "question", "flag", "column", "value"),
    [
        (MET, "In which city did Ann meet Cy?", "relation", "city", "Oslo"),
        (PAID, "How much did Ann pay Cy?", "weight", "amount", "70"),
        (FLIGHTS, "Which airlines fly from B?", "relation", "airline", "SAS"),
    ],
)
def test_a_question_about_a_column_that_is_not_shown_stops_and_names_the_flag(
    answered, provider, graph_file, text, question, flag, column, value
):
    graph = graph_file(text)
    with pytest.raises(UserError, match=f'--{flag} "{column}"'):
        answered(graph, question, value)
    assert not provider.calls and not context(graph, question).complete
    assert value in answered(graph, question, value, **{flag: column}).prompt


def test_another_column_of_text_does_not_take_the_place_of_the_roles(graph_file):
    graph = graph_file("employee,manager,department\nAnn,Bo,Sales\nCy,Ann,Legal\n")
    assert '(Ann, has manager, Bo) "department Sales"' in context(graph, "Who leads Ann?").text


def test_a_question_about_an_attribute_stops_until_that_is_shown(answered, provider):
    graph = nx.DiGraph([("web", "db"), ("Team A", "web")])
    nx.set_node_attributes(graph, {"web": "Storefront", "db": "Platform"}, "team")
    with pytest.raises(UserError, match='--attribute "team"'):
        answered(graph, "Which team owns db?", "Platform")
    assert not provider.calls
    assert "Platform" in answered(graph, "Which team owns db?", "x", attribute="team").prompt
    assert context(graph, "What does Team A point to?").complete


def test_a_question_that_needs_no_such_column_is_asked(answered, graph_file):
    assert answered(graph_file(MET), "Whom did Ann meet?", "Bo; Cy").answer == "Bo; Cy"


def test_a_probe_stops_before_it_buys_a_question_about_a_column_that_is_not_shown(
    study, provider, graph_file
):
    rows = "question,answer\nWhom did Ann pay?,Bo; Cy\nHow much did Ann pay Cy?,70\n"
    files = {"file": str(graph_file(rows, "q.csv")), "graph": str(graph_file(PAID))}
    study.set(probe={"questions": files, "trfs": ["triples"]}, evaluation=None)
    with pytest.raises(UserError, match=r'How much did Ann pay Cy.*--weight "amount"'):
        study.buy()
    assert not provider.calls
    study.questions(read={"weight": "amount"}).buy()
    assert provider.calls and all("70" in call.text for call in provider.calls)


@pytest.mark.parametrize(
    ("row", "stops"),
    [("In which country is Lyon?,France", False), ("What is the country code of Lyon?,FR", True)],
)
def test_a_probe_goes_on_where_the_answer_is_a_node_and_only_a_word_is_an_attributes(
    study, provider, graph_file, row, stops
):
    graph = graph_file('digraph { Lyon [country="FR"]; Lyon -> France [label="located in"] }')
    rows = f"question,answer\n{row}\nWhat lies in France?,Lyon\n"
    files = {"file": str(graph_file(rows, "q.csv")), "graph": str(graph)}
    study.set(probe={"questions": files, "trfs": ["triples"]}, evaluation=None)
    with pytest.raises(UserError, match="--attribute") if stops else nullcontext():
        study.buy()
    assert bool(provider.calls) != stops
