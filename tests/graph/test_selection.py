import json
from dataclasses import replace

import pytest

from dynamictrf.graph.graph import DESCRIPTION, Graph, Texts
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.selection.labels import Example, label
from dynamictrf.graph.selection.paths import PathWeights
from dynamictrf.graph.selection.selector import Selector
from dynamictrf.graph.selection.sentences import sentences
from dynamictrf.graph.selection.training import fit
from tests.support.fleet import FLEET, fleet_examples
from tests.support.worded_graph import WordedGraph


def trained(graph, examples):
    index = GraphIndex(graph)
    return Selector(index, fit(index, label(index, list(examples))))


def shown(selector, text, max_edges=80, **more):
    part = selector.select(text, max_edges, **more).part(max_edges)
    return part, selector.index.graph.triples(part.edges)


@pytest.fixture(scope="module")
def fleet():
    return trained(Graph.from_triples(FLEET), fleet_examples(range(12)))


def test_paths_of_one_to_three_steps_are_learned_from_answers_alone(fleet):
    for example, size in zip(fleet_examples([41]), (1, 5, 9), strict=True):
        part, triples = shown(fleet, example.text)
        assert set(example.answers) <= {name for triple in triples for name in triple}
        assert (len(triples), part.complete) == (size, True)
        assert fleet.index.graph.names.take(part.about) == ["Ship 41"]


def test_a_relation_that_no_example_used_is_found_by_its_name(fleet):
    assert shown(fleet, "Who insures Ship 41?")[1][0] == ("Ship 41", "insured_by", "Mutual 2")


@pytest.mark.parametrize("text", ["Who operates Ship 41?", "Who has not built Ship 41?"])
def test_a_question_unlike_the_examples_is_shown_more(fleet, text):
    _, triples = shown(fleet, text)
    assert {row for row in FLEET if row[0] == "Ship 41"} < set(triples)


def test_given_nodes_take_the_place_of_linking(fleet):
    node = fleet.index.linker.names.called("Ship 41")
    assert shown(fleet, "Who built it?", about=node)[1][0] == ("Ship 41", "p1", "Yard 5")


def test_saved_weights_serve_an_edited_graph(fleet):
    weights = PathWeights.from_json(json.loads(json.dumps(fleet.model.weights.to_json())))
    assert weights == fleet.model.weights
    edited = Graph.from_triples([("Dinghy", "moored_at", "Port 1"), *reversed(FLEET)])
    selector = Selector(GraphIndex(edited), weights)
    assert shown(selector, "Who built Ship 41?")[1] == [("Ship 41", "p1", "Yard 5")]


def test_examples_that_no_path_answers_teach_nothing():
    examples = [Example("Is Ship 1 old?", ("yes",)), Example("Who is it?", ("Yard 1",))]
    assert trained(Graph.from_triples(FLEET), examples).model.weights == PathWeights()


def test_hundreds_of_relations_and_two_constraints_are_learned():
    world = WordedGraph(nodes=600, edges=4000)
    selector = trained(world.graph, [world.example(kind) for kind in (1, 2, "both") * 15])
    for kind, most_edges in ((1, 3), (2, 6), ("both", 40)):
        examples = [world.example(kind) for _ in range(11)]
        parts = [shown(selector, example.text)[0] for example in examples]
        for example, part in zip(examples, parts, strict=True):
            assert set(example.answers) <= set(world.graph.names.take(part.nodes))
        assert sorted(len(part.edges) for part in parts)[5] <= most_edges


def test_with_no_examples_the_relations_that_are_named_come_first():
    rows = [(f"Person {n}", "lives_in", "Ruria") for n in range(300)]
    rows += [("Ruria", "capital", "Strel"), ("Strel", "mayor", "Ines"), ("Ruria", "anthem", "Hymn")]
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    part, triples = shown(selector, "Who is the mayor of Ruria's capital?", max_edges=2)
    assert (set(triples), part.complete) == (set(rows[-3:-1]), False)


def films():
    """Return 60 films, with eight facts each. Three are by each of 20 directors."""
    rows = [(f"Film {n}", "directed_by", f"Director {n // 3}") for n in range(60)]
    rows += [(f"Film {n}", "written_by", f"Author {n}") for n in range(60)]
    rows += [(f"Film {n}", f"fact_{k}", f"Value {n} {k}") for n in range(60) for k in range(6)]
    return Selector(GraphIndex(Graph.from_triples(rows)))


def test_with_no_examples_a_shared_relation_is_taken_there_and_back():
    _, triples = shown(films(), "Who wrote the films that share a director with Film 0?", 6)
    assert {"Author 1", "Author 2"} <= {tail for *_, tail in triples}


def test_with_no_examples_a_relation_is_followed_as_often_as_it_is_named():
    rows = [(f"Person {n}", "boss", f"Person {n + 1}") for n in range(90)]
    rows += [(f"Person {n}", f"fact_{k}", f"Value {n} {k}") for n in range(90) for k in range(6)]
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    _, triples = shown(selector, "Who is the boss of the boss of the boss of Person 0?", 3)
    assert triples == rows[:3]


def test_a_sentence_that_repeats_another_comes_after_one_that_adds_something():
    graph = Graph.from_triples([("Ida", "", f"Guest {n}") for n in range(200)], directed=False)
    said = [
        "Ida bakes rye bread.",
        "Ida often bakes rye bread.",
        "Ida bakes plum tarts on Sundays.",
    ]
    graph = replace(graph, attributes={DESCRIPTION: Texts([" ".join(said), *[None] * 200])})
    facts = Selector(GraphIndex(graph)).select("What does Ida bake?", 80).facts
    assert [fact.sentence for fact in facts if fact.sentence] == [said[0], said[2], said[1]]


def test_a_sentence_with_rare_words_comes_before_a_shorter_one_with_common_words():
    graph = Graph.from_triples([("Ida", "", f"Guest {n}") for n in range(200)], directed=False)
    vague, telling = "Ida bakes fine local food.", "Ida bakes plum and quince tarts."
    nodes = [None, vague, telling, *["A guest likes fine local food."] * 198]
    graph = replace(graph, attributes={DESCRIPTION: Texts(nodes)})
    facts = Selector(GraphIndex(graph)).select("What does Ida bake?", 80).facts
    assert [fact.sentence for fact in facts if fact.sentence] == [telling, vague]


@pytest.mark.parametrize("text", ["...", "It is.", "She sings. She sings."])
def test_a_description_with_no_word_of_the_question_is_still_shown(text):
    graph = Graph.from_triples([("It", "", f"Guest {n}") for n in range(200)], directed=False)
    graph = replace(graph, attributes={DESCRIPTION: Texts([text, *[None] * 200])})
    part = Selector(GraphIndex(graph)).select("Who?", 80, about=[0]).part(80)
    assert part.node_descriptions == {0: text}


def test_a_named_relations_list_is_whole_before_its_films_other_edges():
    starred = {(f"Film {n}", "starred_actors", "Ida Hale") for n in range(30)}
    rows = [*sorted(starred), *((f"Film {n}", "has_tags", "ida hale") for n in range(20))]
    rows += [(f"Film {n}", f"fact_{k}", f"Value {n} {k}") for n in range(30) for k in range(5)]
    rows += [("Ida Hale", f"detail_{k}", f"Detail {k}") for k in range(12)]
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    assert set(shown(selector, "what did Ida Hal star in", max_edges=30)[1]) == starred


def test_a_misleading_relation_word_does_not_crowd_out_the_nodes_own_edges():
    rows = [(f"Film {n}", "starred_actors", "Ida Hale") for n in range(30)]
    rows += [(f"Film {n}", "starred_actors", f"Extra {n} {k}") for n in range(30) for k in range(3)]
    rows += [(f"Film {n}", f"fact_{k}", f"Value {n} {k}") for n in range(30) for k in range(5)]
    rows.append(("Ida Hale", "origin", "Ruria"))
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    assert rows[-1] in shown(selector, "Where was the star Ida Hale born?", max_edges=40)[1]


def test_a_cut_keeps_both_edges_of_a_node_that_joins_two_names():
    rows = [(f"Film {n}", "p1", "Ida Hale") for n in range(40)]
    rows += [(f"Film {n}", "p2", "Bo Moor") for n in range(34, 44)]
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    _, triples = shown(selector, "Name a film with Ida Hale and Bo Moor", max_edges=4)
    assert len({film for film, _, _ in triples}) == 2


def test_what_lies_beyond_a_node_that_joins_two_names_comes_before_a_long_list():
    rows = [(f"Film {n}", "starred", "Ida Hale") for n in range(15)]
    rows += [(f"Film {n}", "starred", "Bo Moor") for n in range(14, 29)]
    rows += [(f"Film {n}", "p1", f"Studio {n}") for n in range(29)]
    selector = Selector(GraphIndex(Graph.from_triples(rows)))
    _, triples = shown(selector, "Who made the film that starred Ida Hale and Bo Moor?", 20)
    assert ("Film 14", "p1", "Studio 14") in triples


def test_all_within_two_hops_of_an_unlabelled_graph_is_complete():
    graph = Graph.from_triples((f"Stop {n}", "", f"Stop {n + 1}") for n in range(200))
    part, triples = shown(Selector(GraphIndex(graph)), "What comes after Stop 50?")
    assert (len(triples), part.complete) == (4, True)


def test_a_relations_word_finds_no_node():
    rows = [("Big", "directed_by", "Ida Hale"), ("Big", "has_tags", "direction")]
    selection = Selector(GraphIndex(Graph.from_triples(rows))).select("who directed Zzyzx", 80)
    assert (selection.about, selection.facts) == ((), [])


def test_a_cut_list_says_how_long_it_is():
    graph = Graph.from_triples((f"Person {n}", "lives_in", "Ruria") for n in range(300))
    part, _ = shown(Selector(GraphIndex(graph)), "Who lives in Ruria?", max_edges=20)
    assert (part.cut_lists, part.complete) == (((1, "lives_in", True, 20, 300),), False)


def test_a_budget_keeps_the_best_facts_that_fit(fleet):
    selection = fleet.select("Where are the sisters of Ship 41 based?", 80)
    part = selection.part(80, lambda part: len(part.edges) / 4)
    assert (part.edges, part.complete) == (selection.part(80).edges[:4], False)
    assert selection.part(80, lambda part: 1.01).edges == ()


def test_descriptions_are_searched_and_cut_to_their_relevant_sentences():
    graph = Graph.from_triples([("Ida", "", f"Guest {n}") for n in range(200)], directed=False)
    edges = [f"Ida greets guest number {n} politely." for n in range(200)]
    edges[150] = "They met in spring. This guest mends the harpsichord. Nobody pays."
    nodes = ["Ida keeps an inn. She was born near the salt marshes. She sings.", *[None] * 200]
    described = {"attributes": {DESCRIPTION: Texts(nodes)}}
    graph = replace(graph, edge_attributes={DESCRIPTION: Texts(edges)}, **described)
    selector = Selector(GraphIndex(graph))

    def best(text):
        def fill(part):
            texts = [*part.edge_descriptions.values(), *part.node_descriptions.values()]
            return len("".join(texts)) / 44

        part = selector.select(text, 80).part(80, fill)
        return {**part.edge_descriptions, **part.node_descriptions}

    assert best("Who mended a harpsichord?") == {150: "This guest mends the harpsichord."}
    assert best("Where was Ida born?") == {0: "She was born near the salt marshes."}
    assert not selector.select("What is a zeppelin?", 80).facts


def test_a_description_is_split_at_its_sentences_and_not_at_its_initials():
    expected = ["Dr. Ida B. Hale met Mrs. Moor at 3.5 p.m. sharp.", '"Is it so?"', "Élise nods!"]
    expected += ["(So it is.) it seems", "雨です。", "はい"]
    text = "{} {}  {} {}\n{}{}".format(*expected)
    assert sentences(text) == expected


def test_an_answers_path_is_found_among_many_ways_through_a_hub():
    rows = [("Acme", "buys", "Mill"), ("Mill", "uses", "Farm"), ("Farm", "grows", "Oats")]
    rows += [("Acme", f"in{n}", "Hub") for n in range(5)]
    rows += [("Hub", f"out{n}", end) for n in range(5) for end in ("Oats", *"VWXYZ")]
    index = GraphIndex(Graph.from_triples(rows))
    [found] = label(index, [Example("What is grown for Acme?", ("Oats",))])
    [path] = found.paths[:, :3] // 2
    assert [index.graph.relations[relation] for relation in path] == ["buys", "uses", "grows"]


def test_a_question_that_is_a_long_list_of_names_starts_from_the_first_that_fit():
    names = [f"Ship {n}" for n in range(400)]
    selector = Selector(GraphIndex(Graph.from_triples((name, "at", "Sea") for name in names)))
    part, triples = shown(selector, f"Where are {', '.join(names)}?")
    assert {head for head, _, _ in triples} == set(names[:80])
    assert not part.complete


def told(rows):
    """Return a selector for edges that are sentences, given as two ends and the text."""
    graph = Graph.from_triples([(head, "", tail) for head, tail, _ in rows])
    texts = Texts([text for *_, text in rows])
    return Selector(GraphIndex(replace(graph, edge_attributes={DESCRIPTION: texts})))


def test_a_named_nodes_sentence_comes_before_others_that_have_the_words_of_its_name():
    pairs = [(f"Plant {(n + 1) % 20}", f"Unit {n}") for n in range(300)]
    selector = told([(plant, unit, f"{plant} inspects {unit}.") for plant, unit in pairs])
    facts = selector.select("Who inspects Unit 17 now?", 80).facts
    assert facts[0].sentence == "Plant 18 inspects Unit 17."


def test_a_part_is_complete_only_with_all_the_sentences_of_its_edges():
    rows = [("Ida", f"Guest {n}", f"They met in {1900 + n}. It rained.") for n in range(60)]
    selection = told(rows).select("When did Ida meet each of them?", 80)
    whole = selection.part(80)
    assert whole.complete
    assert whole.edge_descriptions == {n: text for n, (*_, text) in enumerate(rows)}

    selection = told(rows[:1]).select("When did Ida meet a guest?", 80)
    cut = selection.part(80, lambda part: len(part.edge_descriptions[0]) / 20)
    assert (cut.edges, cut.complete) == ((0,), False)
