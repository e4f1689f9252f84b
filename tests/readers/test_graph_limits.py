import gzip
import io
import random
import zipfile

import pandas as pd
import pytest

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs import read_graph
from dynamictrf.readers.limits import MAX_DOCUMENT_BYTES, MAX_GRAPH_BYTES, MAX_ROWS
from dynamictrf.readers.text import read_bytes
from tests.support.graph_files import FORMATS, matrix_market

SAMPLES = FORMATS | {
    "mtx": matrix_market,
    "arrows.txt": lambda: b"A -> B: 3\nB <-> C: 4\n",
    "tasks.csv": lambda: b'id,task,needs\n1,mix,\n2,heat,-\n3,bake,"1, heat"\n',
    "ttl": lambda: b'@prefix : <urn:x:> .\n:a :b [ :c "d"@en, 4 ], (:e :f) ; a :G .\n',
    "nt": lambda: b'<urn:a> <urn:b> _:c .\n_:c <urn:d> "1"^^<urn:e> .\n',
    "rdf": lambda: (
        b'<!DOCTYPE r:RDF [<!ENTITY x "urn:x:">]><r:RDF xmlns="urn:x:" xmlns:r="http://www.w3.org/'
        b'1999/02/22-rdf-syntax-ns#"><T r:about="&x;a"><p r:resource="&x;b"/><q>4</q></T></r:RDF>'
    ),
    "jsonld": lambda: b'{"@context":"https://schema.org","@id":"a","knows":[{"name":"B"},4]}',
    "star.ttl": lambda: b"PREFIX : <urn:x:>\n:a :b :c {| :d 4 |} . << :a :b :e >> :f :g .\n",
    "memory.jsonl": lambda: (
        b'{"type":"entity","name":"A","observations":["tea"]}\n'
        b'{"type":"relation","from":"A","to":"B","relationType":"owns"}\n'
    ),
    "sif": lambda: b"A pp B C\nB pd C\nD\n",
    "gdf": lambda: b"nodedef>name,label\na,'A'\nedgedef>node1,node2,w DOUBLE default 1\na,b,2\n",
    "konect": lambda: b"% bip posweighted\n% 2 2 2\n1 1 3 99\n2 1 4 99\n",
    "apoc.csv": lambda: b"_id,_labels,name,_start,_end,_type\n0,:T,A,,,\n1,:T,B,,,\n,,,0,1,R\n",
    "neo4j.csv": lambda: b":START_ID(A),w:int,:END_ID(B),:TYPE\n1,4,1,R\n2,5,1,R\n",
    "apoc.json": lambda: (
        b'{"id":"0","labels":["T"],"properties":{"name":"A"}}\n'
        b'{"id":"0","type":"relationship","label":"R","start":{"id":"0"},"end":{"id":"1"}}\n'
    ),
    "packages.json": lambda: b'[{"package":{"key":"a"},"dependencies":[{"key":"b"}]}]',
    "triples.tsv": lambda: b"a\tlikes\tb\nb\tknows\tc\n",
    "rota.csv": lambda: b",Till,Van\nAnn,1,0\nBo,1,1\n",
}
SPLINTERS = [
    *(bytes([byte]) for byte in b"\"'\n\r\t,;|#%<>[]{}=&\\-. 0\x00\xff"),
    *(b"1e999", b"nan", b"-1", b"null", b"true", b"[]", b"{}", b"->", b"9" * 5000, b"\\ud800"),
    *(text.encode() for text in ("²", "٣", "\u200b", "\u2028", "&#0;", "1,2.3,4")),
]


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at, size = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 2, 8, 40])
        other = rng.randrange(len(data) + 1)
        data[at : at + size] = rng.choice(
            [b"", rng.choice(SPLINTERS), rng.choice(SPLINTERS), data[other : other + 30]]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def repacked(workbook, change, member="xl/worksheets/sheet1.xml"):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook)) as old,
        zipfile.ZipFile(packed, "w", 8, True, 1) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return packed.getvalue()


def mutants(suffix, count):
    content = SAMPLES[suffix]()
    for seed in range(count):
        rng = random.Random(f"{suffix} {seed}")
        if suffix.endswith("xlsx") and seed % 4:
            yield repacked(content, lambda sheet, rng=rng: mutated(sheet, rng))
        else:
            yield mutated(gzip.compress(content, mtime=0) if seed % 20 == 0 else content, rng)


@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_mutated_file_gives_a_graph_or_a_clear_error(read, suffix, capfd):
    refused, count = 0, 40 if suffix.endswith("xlsx") else 150
    for content in mutants(suffix, count):
        try:
            graph = read(content, f"graph.{suffix}")
        except UserError as error:
            assert "graph." in str(error) and len(str(error)) < 1500
            refused += 1
            continue
        assert len(set(graph.names)) == len(graph.names) > 0
        assert all(0 <= node < len(graph.names) for edge in graph.edges for node in edge)
        assert all(abs(weight) < float("inf") for weight in graph.weights or ())
        "".join(graph.names).encode()
    assert refused > 0
    assert capfd.readouterr() == ("", "")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_GRAPH_BYTES + 1)
    with pytest.raises(UserError, match="larger than the limit of 2,000 MB"):
        read_graph(tmp_path / "huge.csv")


def test_unpacking_stops_at_the_limit(read, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"a" * 10_000_000) * 2000)
    with pytest.raises(UserError, match="unpacks to more than the limit of 30 MB"):
        read_bytes(tmp_path / "bomb.gz", 30_000_000)
    with pytest.raises(UserError, match="unpacks to more than the limit of 300 MB"):
        read(repacked(FORMATS["xlsx"](), lambda _: bytes(MAX_DOCUMENT_BYTES)), "bomb.xlsx")


def test_too_many_rows_are_refused(read):
    column = pd.Series(0, range(MAX_ROWS + 1), "int8")
    many = " ".join(map(str, range(2000)))
    for content in (
        "a,b\n" * (MAX_ROWS + 200),
        pd.DataFrame({"from": column, "to": column}).to_parquet(),
        f"graph {{ {{{many}}} -- {{{many}}} }}",
        "%%MatrixMarket matrix coordinate real general\n9000000000 9000000000 0\n",
    ):
        with pytest.raises(UserError, match=r"more than the limit of (3|20),000,000"):
            read(content)


@pytest.mark.parametrize(
    "content",
    [
        "<graphml>" + "<a>" * 100_000,
        "graph [ " + "a [ " * 100_000,
        "graph " + "{" * 100_000,
        "[" * 100_000,
        "[" * 200 + "]" * 200,
    ],
    ids=["xml", "gml", "dot", "json", "json that parses"],
)
def test_deep_nesting_is_refused(read, content):
    with pytest.raises(UserError, match="deeper than the limit of 100"):
        read(content)


def test_xml_entities_are_never_expanded(read, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    for entity in ('"many laughs"', f'SYSTEM "{tmp_path / "private.txt"}"'):
        doctype = f"<!DOCTYPE graphml [<!ENTITY e {entity}>]>"
        with pytest.raises(UserError, match="declares XML entities"):
            read(f'{doctype}<graphml><graph><node id="a">&e;</node></graph></graphml>')
        with pytest.raises(UserError, match="declares XML entities"):
            read(repacked(FORMATS["xlsx"](), lambda sheet, d=doctype: d.encode() + sheet))


def test_what_is_no_graph_file_is_named(read, tmp_path):
    for content, message in [
        (b"\xd0\xcf\x11\xe0 old", "an old .xls workbook"),
        (b"\x01\x00\x00\x02\x00", "not a text file"),
        (gzip.compress(b"a,b\n")[:-6], "unfinished gzip"),
    ]:
        with pytest.raises(UserError, match=message):
            read(content)
    with pytest.raises(UserError, match="No such file"):
        read_graph(tmp_path / "missing.csv")
