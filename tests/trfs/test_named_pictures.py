import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image, ImageStat
from pygraphviz import AGraph

from benchmarks.pictures import Faults, faults
from dynamictrf.question import Question, SmallGraph
from dynamictrf.trfs.names import LAYOUTS, Style
from dynamictrf.trfs.pictures import fonts
from dynamictrf.trfs.pictures.drawing import DrawError, draw
from dynamictrf.trfs.pictures.geometry import Curve
from dynamictrf.trfs.pictures.rendering import scale, to_png
from dynamictrf.trfs.pictures.source import (
    MAX_NAMED_EDGES,
    MAX_NAMED_NODES,
    named_picture,
    picture_obstacle,
)
from dynamictrf.trfs.prompts import Presenter
from tests.trfs.test_named import HOSTILE, OTTERS
from tests.trfs.test_pictures import laid_out, texts

PRIVATE = "\U0010fff0"  # No real font has it.


def question_of(triples):
    names = list(dict.fromkeys(end for head, _, tail in triples for end in (head, tail)))
    edges = tuple((names.index(head), names.index(tail)) for head, _, tail in triples)
    relations = tuple(relation for _, relation, _ in triples)
    return Question(
        "own",
        SmallGraph(len(names), edges, directed=True, names=tuple(names), relations=relations),
        "?",
    )


def hub(nodes):
    return question_of([(f"duke_{n}_of_somewhere", "born_in", "france") for n in range(nodes - 1)])


def drawn_triples(graph):
    """Follows each line from its node, through its label, to its arrowhead."""
    text = {node: "".join(lines) for node, lines in zip(graph.nodes(), texts(graph), strict=True)}
    found = [(text[u], None, text[v]) for u, v in graph.edges() if u.isdigit() and v.isdigit()]
    for label in (node for node in graph.nodes() if not node.isdigit()):
        (first,), (second,) = graph.in_edges(label), graph.out_edges(label)
        assert first.attr["color"] == second.attr["color"] == label.attr["fontcolor"]
        assert not first.attr["pos"].startswith("e,")
        assert second.attr["pos"].startswith("e,")
        found.append((text[first[0]], text[label], text[second[1]]))
    return found


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parallel_edges_opposite_arcs_and_loops_each_run_through_their_own_label(layout):
    triples = [
        ("web", "calls", "api"),
        ("web", "monitors", "api"),
        ("api", "notifies", "web"),
        ("api", "retries", "api"),
        ("api", "logs", "api"),
        ("api", None, "db"),
        ("db", None, "db"),
        ("db", "owned_by", "platform_reliability_and_storage_team"),
    ]
    graph = laid_out(question_of(triples), layout)
    assert sorted(drawn_triples(graph), key=str) == sorted(triples, key=str)
    loop = Curve.parse(graph.get_edge(2, 2).attr["pos"]).points(1)
    assert len(loop) > 25
    assert faults(graph) == Faults(0, 0, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_largest_hub_that_is_allowed_stays_legible(layout):
    question = hub(MAX_NAMED_NODES)
    assert picture_obstacle(question) is None
    graph = laid_out(question, layout)
    assert faults(graph) == Faults(0, 0, 0)
    assert 14 * scale(graph) * 96 / 72 >= 10
    assert max(Image.open(io.BytesIO(to_png(graph, 2))).size) <= 1024


def test_a_small_graph_gets_a_small_page_with_its_attributes_and_its_start_marked():
    graph = laid_out(OTTERS, "neato")
    assert texts(graph)[:4] == [["otter", "class: mammal"], ["trout"], ["shore crab"], ["heron"]]
    assert [node for node in graph.nodes() if node.attr["color"] == "#ff0000"] == ["0"]
    assert max(Image.open(io.BytesIO(to_png(graph, 2))).size) <= 600


def test_no_name_or_relation_is_markup():
    words = [word for word in HOSTILE if word.isascii() and len(word) < 48]
    words += ["<b>x</b>", "\\N \\l", "&lt;"]
    triples = [(word, word, "hub") for word in words]

    def squeezed(rows):
        return sorted(["".join(part.split()) for part in row] for row in rows)

    assert squeezed(drawn_triples(laid_out(question_of(triples), "dot"))) == squeezed(triples)


def test_a_name_that_the_picture_shortens_is_given_whole_in_the_prompt():
    long = "the " * 30 + "end"
    question = question_of([(long, "is", "long")])
    assert "..." in Presenter().prompt(question, "dot").picture.source
    assert long in Presenter().prompt(question, "dot").text


def test_names_that_differ_only_in_the_middle_stay_different():
    first, second = (f"{'a_' * 40}{digit}{'_b' * 40}" for digit in "12")
    source = Presenter().prompt(question_of([(first, "is", second)]), "dot").picture.source
    graph = AGraph(string=source)
    assert len({node.attr["label"] for node in graph.nodes()}) == 2


@pytest.mark.parametrize(
    ("question", "why"),
    [
        (hub(MAX_NAMED_NODES + 1), "up to 40 named nodes and 50 edges, and this graph has 41"),
        (question_of([("a", str(n), "b") for n in range(MAX_NAMED_EDGES + 1)]), "has 2 and 51"),
        (question_of([(f"{n:060}", "is", "b") for n in range(30)]), "up to 1,600 characters"),
        (question_of([("a", f"is{PRIVATE}", "b")]), "no font on this machine has U+10FFF0"),
        (OTTERS.with_graph(attributes=((("k", PRIVATE),), (), (), ())), "no font"),
    ],
)
def test_a_picture_is_ruled_out_with_its_cause(question, why):
    assert why in picture_obstacle(question)
    assert Presenter().prompt(question, "dot") == Presenter().prompt(question, "triples")
    assert Presenter().prompt(question, "dot+yaml") == Presenter().prompt(question, "yaml")


def test_alphabets_that_our_own_font_has_need_no_other():
    assert not fonts.needs_other_fonts("Zürich Αθήνα Москва שלום Việt → a\u200db")


@pytest.fixture
def installed_font(tmp_path, monkeypatch):
    """Installs, for this user, a font whose one letter is a solid block."""

    def forget():
        fonts.font_with.cache_clear()
        fonts.system_fonts.cache_clear()

    def install():
        block, builder = TTGlyphPen(None), FontBuilder(1000)
        block.moveTo((0, 0))
        for corner in ((0, 800), (1000, 800), (1000, 0)):
            block.lineTo(corner)
        block.closePath()
        builder.setupGlyphOrder([".notdef", "block"])
        builder.setupCharacterMap({ord(PRIVATE): "block"})
        builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": block.glyph()})
        builder.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
        builder.setupHorizontalHeader(ascent=800, descent=-200)
        builder.setupNameTable({"familyName": "Block", "styleName": "Regular"})
        builder.setupOS2()
        builder.setupPost()
        folder = tmp_path / ".local" / "share" / "fonts"
        folder.mkdir(parents=True)
        builder.save(folder / "block.ttf")
        (folder / "broken.ttf").write_text("not a font")
        monkeypatch.setenv("HOME", str(tmp_path))
        forget()

    yield install
    forget()


def test_a_script_is_drawn_once_a_font_has_it_and_never_as_empty_boxes(installed_font):
    question = Question("own", SmallGraph(1, (), names=(PRIVATE * 4,)), "?")
    picture = named_picture(question.graph.names, (), Style("dot"), directed=False)
    with pytest.raises(DrawError, match=r"no font on this machine has U\+10FFF0"):
        draw(picture)
    installed_font()
    assert picture_obstacle(question) is None
    image = Image.open(io.BytesIO(draw(picture))).convert("L")
    x, y = image.width // 2, image.height // 2
    assert ImageStat.Stat(image.crop((x - 25, y - 4, x + 25, y + 2))).mean[0] < 40


def test_draw_shows_relations_and_refuses_a_script_that_no_font_has(cli, tmp_path):
    def drawn(relation):
        (tmp_path / "kb.csv").write_text(f"source,relation,target\na,{relation},b\n", "utf-8")
        return cli("draw", tmp_path / "kb.csv", "--trf", "dot", "-o", tmp_path / "g.png")

    assert "no font on this machine" in drawn(PRIVATE).err
    assert not (tmp_path / "g.png").exists()
    assert drawn("eats").status == 0
    short = Image.open(tmp_path / "g.png").width
    assert drawn("is_afraid_of").status == 0
    assert Image.open(tmp_path / "g.png").width > short
