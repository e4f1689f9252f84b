import gzip
import os
import stat
import weakref
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dynamictrf import UserError, ask, ask_many, context, open_graph, routed_messages
from dynamictrf.asking import saved_indexes

QUESTION = "Who directed Alien?"
ROWS = [("Alien", "directed_by", "Ridley Scott"), ("Heat", "directed_by", "Michael Mann")]
TEXT = "".join("\t".join(row) + "\n" for row in ROWS)
# Long names make the file large enough for a saved index, with few rows to read.
LARGE = TEXT + "".join(f"Film {n}\tdirected_by\t{'Someone' * 30} {n}\n" for n in range(2400))


def shown(graph, **flags):
    return ask(graph, QUESTION, dry_run=True, names=True, **flags)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DYNAMICTRF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_every_kind_of_graph_opens_and_serves_every_call(graph_file):
    network = nx.MultiDiGraph([(u, v, {"relation": label}) for u, label, v in ROWS])
    frame = pd.DataFrame(ROWS, columns=["head", "relation", "tail"])
    path = graph_file(TEXT, "kb.tsv")
    prompt = shown(path).prompt
    for given in (path, str(path), network, frame, iter(ROWS)):
        graph = open_graph(given)
        assert shown(graph).prompt == prompt and open_graph(graph) is graph
        assert ask_many(graph, [QUESTION], dry_run=True, names=True)[0].prompt == prompt
        assert routed_messages(graph, QUESTION, names=True)[0]["content"] == prompt


def test_rows_of_two_ends_and_a_value_are_not_taken_for_triples():
    network = nx.MultiDiGraph([(u, v, {"relation": label}) for u, label, v in ROWS])
    with pytest.raises(UserError, match="Pass the graph itself"):
        open_graph(network.edges(data="relation"))
    roads = [("Depot", "Mill", 4), ("Mill", "Farm", 2), ("Farm", "Depot", 7)]
    with pytest.raises(UserError, match="two ends and a value"):
        open_graph(roads)
    assert ("Depot", "Mill", "4") in context(roads, "Depot?", format="triples").triples


@pytest.mark.parametrize(
    "rows",
    [
        [("Ann", "Alien", "watched"), ("Bo", "Heat", "RATED")],
        [("ann", "alien", "saw"), ("bo", "heat", "saw"), ("bo", "up", "saw")],
        [("ann", "alien", 4), ("bo", "heat", 2.5)],
        [(1, 11, "saw"), (2, 12, "rated"), (3, 12, "liked"), (4, 11, "saw")],
    ],
)
def test_edges_between_two_kinds_of_node_are_not_taken_for_triples(rows):
    with pytest.raises(UserError, match="two ends and a value"):
        open_graph(rows)


@pytest.mark.parametrize(
    "rows",
    [
        [("Scott", "directed", "Alien"), ("Scott", "produced", "Alien"), ("Bo", "saw", "Alien")],
        [("Alien", "Genre", "horror"), ("Heat", "Genre", "crime")],
        [("Alien", "year", "1979"), ("Heat", "year", "1995")],
        [("otter", "eats", "trout"), ("heron", "hunts", "trout"), ("otter", "likes", "crab")],
    ],
)
def test_triples_between_two_kinds_of_node_are_taken_as_they_are(rows):
    assert set(context(rows, f"{rows[0][0]}?").triples) == set(rows)


def test_a_bare_file_of_two_kinds_of_node_may_have_its_labels_last(graph_file):
    path = graph_file("Ann,Alien,saw\nAnn,Heat,rated\nBo,Up,saw\nBo,Heat,saw\n", "kb.csv")
    with pytest.raises(UserError, match="--columns 1,2"):
        open_graph(path)
    assert ("Ann", "saw", "Alien") in context(path, "What did Ann see?", columns="1,2").triples


def test_a_flag_of_the_call_overrides_that_of_the_open_graph(graph_file):
    path = graph_file(TEXT, "kb.tsv")
    graph = open_graph(path, directed=False)
    assert shown(graph).prompt == shown(path, directed=False).prompt != shown(path).prompt
    assert shown(graph, directed=True).prompt == shown(path).prompt
    with pytest.raises(TypeError, match="Did you mean 'directed'"):
        open_graph(path, direct=True)
    with pytest.raises(UserError, match="Cannot read"):
        open_graph(path.with_name("gone.tsv"))


def test_every_thread_sees_an_edit(graph_file, monkeypatch, tmp_path):
    graph_file(TEXT, "kb.tsv")
    monkeypatch.chdir(tmp_path)
    graph = open_graph("kb.tsv")
    monkeypatch.chdir("/")
    graph_file(TEXT.replace("Ridley", "Ridlex"), "kb.tsv")
    with ThreadPoolExecutor(4) as pool:
        assert all("Ridlex" in answer.prompt for answer in pool.map(shown, [graph] * 8))


@pytest.mark.parametrize(
    ("name", "spoiled", "cause"),
    [
        ("kb.tsv", None, "No such file"),
        ("kb.tsv", b"", "has no nodes"),
        ("kb.tsv", TEXT.encode()[:27], "half written"),
        ("kb.tsv", f"{TEXT}Alien\tdirected_by\tDavid Fi".encode(), "half written"),
        ("kb.tsv.gz", gzip.compress(TEXT.encode())[:30], "unfinished gzip"),
    ],
    ids=["deleted", "emptied", "cut", "grown", "cut gzip"],
)
def test_an_open_graph_outlives_a_spoiled_file(tmp_path, capsys, name, spoiled, cause):
    path, pack = tmp_path / name, gzip.compress if name.endswith("gz") else bytes
    path.write_bytes(pack(TEXT.encode()))
    graph = open_graph(path)
    before = shown(graph)
    path.unlink() if spoiled is None else path.write_bytes(spoiled)
    for _ in range(2):
        during = shown(graph)
        assert during.prompt == before.prompt and cause in during.notes[0]
    assert capsys.readouterr().err.count(cause) == 1
    path.write_bytes(pack(TEXT.replace("Ridley", "Tony").encode()))
    after = shown(graph)
    assert "Tony Scott" in after.prompt and after.notes == before.notes


def test_a_file_is_not_served_until_the_program_that_rewrites_it_has_closed_it(graph_file):
    graph = open_graph(path := graph_file(TEXT, "kb.tsv"))
    with path.open("w") as file:
        print("Alien\tdirected_by\tTony Scott", file=file, flush=True)
        during = context(graph, QUESTION)
        assert during.triples == tuple(ROWS) and "still has it open" in during.notes[0]
    assert context(graph, QUESTION).triples == (("Alien", "directed_by", "Tony Scott"),)


def test_a_context_from_a_path_is_refused_while_the_file_is_half_written(graph_file):
    context(path := graph_file(TEXT, "kb.tsv"), QUESTION)
    path.write_text(f"{TEXT}Alien\twritten_by\tDan O'Ba")
    for _ in range(2):
        with pytest.raises(UserError, match="half written"):
            context(path, QUESTION)
    path.write_text(f"{TEXT}Alien\twritten_by\tDan O'Bannon\n")
    assert "O'Bannon" in context(path, QUESTION).text


def test_whole_lines_from_a_program_that_keeps_the_file_open_are_served(graph_file):
    graph = open_graph(path := graph_file(TEXT.rstrip(), "kb.tsv"))
    with path.open("a") as file:
        print("\nAlien\twritten_by\tDan O'Ba", end="", file=file, flush=True)
        assert "Dan" not in context(graph, QUESTION).text
        print("nnon", file=file, flush=True)
        assert "Dan O'Bannon" in context(graph, QUESTION).text


def test_a_large_graph_is_mapped_from_a_private_index(graph_file, cache):
    path = graph_file(LARGE, "kb.tsv")
    first = shown(path)
    assert not cache.exists() and shown(open_graph(path)) == first
    [saved] = cache.rglob("*.index")
    made = saved.stat()
    assert {stat.S_IMODE(p.stat().st_mode) & 0o77 for p in (saved, saved.parent)} == {0}
    os.utime(path, (0, 0))  # as a copy into an image would
    graph = open_graph(path)
    assert not graph.source().graph_index.steps.keys.flags.writeable
    assert shown(graph) == first and saved.stat().st_mtime_ns == made.st_mtime_ns


def test_a_damaged_index_is_made_again(graph_file, cache):
    path = graph_file(LARGE, "kb.tsv")
    first = open_graph(path).source().graph_index.graph
    [saved] = cache.rglob("*.index")
    whole = saved.read_bytes()
    for damaged in (b"", whole[:999], whole.replace(b"Ridley", b"Ridlex"), whole + b"\n"):
        saved.unlink()
        saved.write_bytes(damaged)
        again = open_graph(path).source().graph_index.graph
        assert again.names == first.names and np.array_equal(again.tails, first.tails)
        assert len(saved.read_bytes()) == len(whole)


def test_a_graph_opens_where_no_index_can_be_written(graph_file, cache):
    cache.write_text("A file stops even root from making the folder.")
    assert "Ridley Scott" in shown(open_graph(graph_file(LARGE, "kb.tsv"))).prompt


def test_earlier_versions_of_an_edited_graph_are_freed(graph_file, cache):
    graph = open_graph(graph_file(LARGE, "kb.tsv"))
    assert "Ridley" in context(graph, QUESTION).text
    first = weakref.ref(graph.source().graph_index)
    for name in ("Sidney", "Tony"):
        graph_file(LARGE.replace("Ridley", name), "kb.tsv")
        assert name in context(graph, QUESTION).text
    assert first() is None


def test_indexes_do_not_pile_up(graph_file, cache, monkeypatch):
    monkeypatch.setattr(saved_indexes, "MOST_KEPT", 2)
    graph = open_graph(path := graph_file(LARGE, "kb.tsv"))
    graph_file(LARGE.replace("Ridley", "Sidney"), "kb.tsv")
    assert "Sidney" in shown(graph).prompt
    [saved] = cache.rglob("*.index")
    path.unlink()
    for number in range(3):
        open_graph(graph_file(LARGE, f"kb{number}.tsv"))
        assert not saved.parent.exists()
    assert len(list(cache.rglob("*.index"))) == 2
