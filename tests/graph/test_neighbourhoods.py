import random
from collections import Counter

import pytest

from dynamictrf.errors import UserError
from dynamictrf.graph.bounds import Bounds
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.names import NodeNames
from dynamictrf.readers.graphs import graph_of_triples
from dynamictrf.trfs.showing import show

FAR_AWAY = [[f"far {n}", "near", f"far {n + 1}"] for n in range(100)]


def shown(triples, text, **extent):
    index = GraphIndex(graph_of_triples(triples, "t"))
    question = show(index, text, Bounds("neighbourhood", **extent))
    names = question.graph.names
    edges = zip(question.edges, question.graph.relations, strict=True)
    return question, [[names[u], relation, names[v]] for (u, v), relation in edges]


@pytest.mark.parametrize(
    ("names", "text", "found"),
    [
        (["ada_lovelace", "ada"], "who is Ada Lovelace's father?", ["ada_lovelace"]),
        (["York", "New York", "New York Times"], "the new york times", ["New York Times"]),
        (["York", "New York"], "From York to New York?", ["York", "New York"]),
        (["Ledger", "S", "edge"], "Who is LEDGER’s owner?", ["Ledger"]),
        (["Zoë", "Straße"], "Does zoe live on STRASSE?", ["Zoë", "Straße"]),
        (["東京", "東京大学", "京都"], "東京大学はどこですか", ["東京大学"]),
        (["서울", "부산"], "서울은 어디입니까?", ["서울"]),
        (["กรุงเทพ"], "กรุงเทพอยู่ที่ไหน", ["กรุงเทพ"]),
        (["दिल्ली", "दल"], "दिल्ली कहाँ है?", ["दिल्ली"]),
        (["C", "C++", "C#"], "Who made C++?", ["C++"]),
        (["7", "7.5", "5"], "Is 7.5 linked?", ["7.5"]),
        (["Who", "It", "Up", "The"], "Who made It, and what is the sequel?", ["It"]),
        (["A", "B"], "Is there a way to B?", ["B"]),
        (["a", "b"], "Does a call b?", ["a", "b"]),
        (["Apple", "apple"], "Who founded Apple?", ["Apple"]),
        (["auth-api"], "What calls `Auth API`?", ["auth-api"]),
    ],
)
def test_names_are_found_as_people_write_them(names, text, found):
    assert [names[node] for node in NodeNames(names).in_text(text)] == found


def test_a_small_graph_is_shown_whole_with_loops_and_parallel_edges():
    triples = [["a", "calls", "b"], ["a", "watches", "b"], ["c", "calls", "c"]]
    question, edges = shown(triples, "How many are there?", hops=1)
    assert sorted(edges) == triples
    assert (question.graph.cut, question.graph.about) == (None, ())


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_a_large_graph_is_shown_within_hops_in_both_directions(hops):
    question, _ = shown(FAR_AWAY, "What is near far 50?", hops=hops)
    assert set(question.graph.names) == {f"far {n}" for n in range(50 - hops, 51 + hops)}
    assert question.graph.cut == ()


def test_a_question_on_a_large_graph_must_name_a_node():
    with pytest.raises(UserError, match=r"names no node.*100 edges"):
        shown(FAR_AWAY, "How many are there?")


def test_a_hub_crowds_out_neither_rare_relations_nor_the_second_hop():
    triples = [[f"person {n}", "lives in", "Ruria"] for n in range(900)]
    triples += [[f"person {n}", "likes", f"thing {n}"] for n in range(900)]
    triples += [["Ruria", "exports", f"good {n}"] for n in range(300)]
    rare = [["Ruria", "capital", "Strel"], ["Strel", "mayor", "Ines"], ["Odo", "rules", "Ruria"]]
    question, edges = shown(triples + rare, "Tell me of Ruria")
    counts = Counter(relation for _, relation, _ in edges)
    assert len(edges) == 80 and all(triple in edges for triple in rare)
    assert abs(counts["lives in"] - counts["exports"]) <= 1 and counts["likes"] > 15
    assert "Ruria" in [question.graph.names[node] for node in question.graph.cut]
    _, edges = shown(triples + rare, "What does Ruria export?")
    counts = Counter(relation for _, relation, _ in edges)
    assert counts["exports"] > 2 * counts["lives in"] > 0


def test_a_hub_one_hop_away_shows_only_a_few_of_its_edges():
    triples = [[f"person {n}", "gender", "male"] for n in range(500)]
    question, edges = shown([*triples, ["person 7", "spouse", "Ines"]], "Who is person 7?")
    assert len(edges) <= 5 and [question.graph.names[node] for node in question.graph.cut] == [
        "male"
    ]


def test_a_list_that_fits_is_shown_whole():
    star = [["hub", "has", f"part {n}"] for n in range(75)]
    assert sorted(shown(star + FAR_AWAY, "What has hub?")[1]) == sorted(star)


def test_what_links_two_hubs_is_shown():
    triples = [[f"player {n}", "plays for", "Reds"] for n in range(400)]
    triples += [[f"player {n}", "born in", "Ruria"] for n in range(399, 900)]
    _, edges = shown(triples, "Who from Ruria is with the Reds?")
    assert ["player 399", "plays for", "Reds"] in edges
    assert ["player 399", "born in", "Ruria"] in edges


def test_the_files_order_and_distant_edits_change_nothing():
    triples = [["hub", f"kind {n % 3}", f"leaf {n}"] for n in range(200)]
    others = random.Random(1).sample(triples + FAR_AWAY, 300)
    assert shown(triples, "What of hub?")[0] == shown(others, "What of hub?")[0]
    assert shown(triples[:9], "What?")[0] == shown(triples[8::-1], "What?")[0]


def test_a_neighbour_with_many_relations_does_not_crowd_out_the_others():
    triples = [["Ines", "born in", "Ruria"], ["Ines", "wrote", "Tides"]]
    triples += [["Ruria", f"fact {n}", f"value {n}"] for n in range(300)]
    book = [["Tides", "cites", f"book {n}"] for n in range(20)]
    _, edges = shown(triples + book, "Tell me of Ines")
    assert all(triple in edges for triple in book)
