import pytest
from PIL import Image


def test_a_text_has_the_weights_and_the_names(cli, graph_file, tmp_path):
    ran = cli("draw", graph_file("A,B,0\nB,C,2.5\n"), "--trf", "matrix", "-o", tmp_path / "m.txt")
    assert ran.status == 0
    text = (tmp_path / "m.txt").read_text()
    assert "0: - 0 -\n1: 0 - 2.5\n2: - 2.5 -" in text and "2 = C" in text


def test_a_picture_shows_the_names_and_the_weights(cli, graph_file, tmp_path):
    pictures = set()
    for row in ("A,B,1", "A,B,2", 'A,"B"" -- x; } \\",1'):
        graph = graph_file(f"from,to,km\n{row}\n")
        assert cli("draw", graph, "--trf", "dot", "-o", tmp_path / "g.png").status == 0
        pictures.add(Image.open(tmp_path / "g.png").convert("L").tobytes())
    assert len(pictures) == 3


def test_a_sheet_has_all_eight_trfs_and_the_names(cli, roads, tmp_path):
    assert cli("draw", roads, "--trf", "all", "-o", tmp_path / "all.png").status == 0
    sheet = Image.open(tmp_path / "all.png").convert("L")
    side = sheet.width // 3
    corners = [(x * side, y * side + side // 8) for x in range(3) for y in range(3)]
    panels = [sheet.crop((x, y, x + side, y + side // 2)) for x, y in corners]
    assert all(panel.getextrema()[0] < 80 for panel in panels)


@pytest.mark.parametrize(
    ("trf", "name", "message"),
    [
        ("neat", "g.png", "Did you mean 'neato'"),
        ("neato", "g.svg", "g.png"),
        ("list", "g.png", "g.txt"),
        ("list", "graph.csv", "would overwrite"),
        ("dot", "g.png", "this graph has 401 and 400"),
    ],
)
def test_what_cannot_be_drawn_is_explained(cli, graph_file, tmp_path, trf, name, message):
    graph = graph_file("".join(f"{n},{n + 1}\n" for n in range(400)))
    ran = cli("draw", graph, "--trf", trf, "-o", tmp_path / name)
    assert ran.status == 2 and message in ran.err
    assert list(tmp_path.iterdir()) == [graph]


def test_weights_in_doubt_are_left_out_of_a_drawing(cli, graph_file, tmp_path):
    graph, output = graph_file("from,to,Cost,Minutes\nA,B,3,40\n"), tmp_path / "out.txt"
    ran = cli("draw", graph, "--trf", "set", "-o", output)
    assert ran.status == 0 and "weights are left out" in ran.err and "40" not in output.read_text()
