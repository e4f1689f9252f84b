import json

import pandas as pd
import pytest

from dynamictrf import UserError, ask

FILMS = [
    *(
        ("Tom Hanks", "starred_in", title)
        for title in ("Big", "Cast Away", "The Lighthouse Keeper")
    ),
    ("Julie Andrews", "starred_in", "Star!"),
    *((f"Extra {n}", "starred_in", "Ben-Hur") for n in range(100)),
]


def route(question, graph=FILMS, **flags):
    return ask(graph, question, names=True, dry_run=True, trf="triples", **flags)


def test_a_mistyped_name_is_linked_and_an_ordinary_word_is_not():
    answer = route("what did Tom Hank star in")
    assert (answer.about, answer.complete) == (("Tom Hanks",), True)
    assert "Cast Away" in answer.nodes and "Star!" not in answer.nodes


def test_a_part_that_lacks_edges_is_not_complete_and_names_the_flag():
    answer = route("Who starred in Ben-Hur?", context_tokens=3000)
    assert not answer.complete and "--max-edges shows more" in " ".join(answer.notes)
    assert "--context-tokens" in str(route("Who starred in Ben-Hur?", context_tokens=99).notes)


def test_a_question_that_names_no_node_is_searched_by_its_words():
    assert "Tom Hanks" in route("who kept the lighthouses?").nodes
    with pytest.raises(UserError, match="a search by its words finds none"):
        route("What is a zeppelin?")


def test_the_command_says_which_nodes_matched(cli, graph_file):
    graph = graph_file("head,relation,tail\n" + "\n".join(map(",".join, FILMS)))
    command = "ask", graph, "what did Tom Hank star in", "--names", "--dry-run"
    assert "About:    Tom Hanks" in "".join([(ran := cli(*command)).out, ran.err])
    found = json.loads(cli(*command, "--json").out)
    assert (found["about"], found["complete"]) == (["Tom Hanks"], True)


@pytest.mark.parametrize(
    "table",
    [
        "node,alias\nTom Hanks,Woody\n",
        "alias\tnode\r\nWoody\tTom Hanks\r\n",
        "Tom Hanks,Sheriff;Woody\nJulie Andrews,Mary\n",
        "Tom Hanks,Sheriff,Woody\nJulie Andrews,Mary\n",
        "\ufeffname;alias\ntom hanks;Woody\n",
        "node,alias\nTom Hanks,Sheriff,Woody\n",
        "alias,language,node\nWoody,en,Tom Hanks\n",
        'node,aliases\nTom Hanks,"Sheriff, Woody"\n',
        "node,alias\nTom Hanks,\"['Sheriff', 'Woody']\"\n",
    ],
)
def test_aliases_come_from_the_users_file(tmp_path, table):
    (file := tmp_path / "aliases.csv").write_text(table, encoding="utf-8", newline="")
    assert route("What was Woody in?", aliases=file).about == ("Tom Hanks",)


@pytest.mark.parametrize("name", ["aliases.xlsx", "aliases.parquet"])
def test_aliases_come_from_a_workbook_or_parquet(tmp_path, name):
    table, file = pd.DataFrame({"node": ["Tom Hanks"], "alias": ["Woody"]}), tmp_path / name
    (table.to_excel if file.suffix == ".xlsx" else table.to_parquet)(file, index=False)
    assert route("What was Woody in?", aliases=file).about == ("Tom Hanks",)


def test_only_columns_of_names_give_aliases(tmp_path, capsys):
    (file := tmp_path / "aliases.csv").write_text(
        "Cast list\nid,name,alias,type\n1,Tom Hanks,Woody,Comedian\n2,Nobody,Noman,Comedian\n"
    )
    assert set(route("Was Woody in Big?", aliases=file).about) == {"Tom Hanks", "Big"}
    said = capsys.readouterr().err
    assert "'id', 'type'" in said and "skipped 1 row. The graph has no 'Nobody'" in said
    assert route("Was a Comedian in Big?", aliases=file).about == ("Big",)


@pytest.mark.parametrize(
    ("table", "message"),
    [("Woody\nMary\n", "two columns"), ("", "empty|two columns"), ("a,b\nc,d\n", "none of the")],
)
def test_a_file_that_gives_no_alias_is_refused(tmp_path, table, message):
    (file := tmp_path / "aliases.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        route("What was Woody in?", aliases=file)


def test_aliases_come_from_an_attribute(graph_file):
    edges = "; ".join(f'"{head}" -> "{tail}"' for head, _, tail in FILMS)
    graph = graph_file(f'digraph {{ "Tom Hanks" [aliases="Sheriff; Woody"]; {edges} }}')
    assert route("What was Woody in?", graph).about == ("Tom Hanks",)


def test_an_experiments_aliases_serve_its_rows_and_its_asks(workload, cli):
    (workload.folder / "aliases.csv").write_text("Service 7,Ledger\n")
    workload.rows = [*workload.rows[:4], ["Who owns Ledger?", "Team 7"]]
    workload.save()
    file = workload.study.questions(aliases="aliases.csv").file
    assert json.loads(cli("estimate", file, "--json").out)["own_questions"]["inside"] == 5
    answer = ask(workload.folder / "map.csv", "What calls Ledger?", file, dry_run=True)
    assert answer.about == ("Service 7",)
