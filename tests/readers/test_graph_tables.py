import re

import pytest

from dynamictrf.errors import UserError
from tests.support.graph_files import CSV, ROADS, edges_of, frame, links_of, undirected

BODY = CSV.partition("\n")[2]
GERMAN = CSV.replace(",", ";").replace(".", ",")
SAVED = {
    "a BOM": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no BOM": CSV.encode("utf-16-le"),
    "big-endian UTF-16 with no BOM": CSV.encode("utf-16-be"),
    "Windows-1252": CSV.encode("cp1252"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "decomposed accents": CSV.replace("ü", "u\u0308", 1),
    "semicolons and decimal commas": GERMAN,
    "the same with no header": GERMAN.partition("\n")[2],
    "the same with grouped digits": GERMAN.replace("1250", "1.250"),
    "the same under a title": "Roads, spring 2026\n" + GERMAN,
    "a sep= line": "sep=;\n" + GERMAN,
    "quoted decimal commas": frame().to_csv(index=False, decimal=","),
    "grouped digits": CSV.replace("1250.5", '"1,250.5"'),
    "units": re.sub(r"(?<=\d)\n", " km\n", CSV),
    "pipes": CSV.replace(",", "|"),
    "a title": "Road network\n\nExported:,Monday\n" + CSV,
    "a padded title": "Road network,,\n,,\n" + CSV,
    "a title and no header": "Road network\n" + BODY,
    "a title and an unknown header": "Our roads, by length\nPlace,Next place,How far\n" + BODY,
    "blank rows": CSV.replace("\n", "\n\n,,\n"),
    "spaces": CSV.replace(",", " ,  ").replace("\n", " \n "),
    "comments": "# From the survey\n" + CSV + "# The end\n",
    "a trailing separator": CSV.replace("\n", ",\n"),
    "a total and a remark": CSV + "Total,,1269\nSource: the survey\n",
    "a repeated header": CSV + CSV,
    "a pandas index": frame().to_csv(),
    "a pandas index saved twice": frame().reset_index(names="Unnamed: 0").to_csv(),
    "a pandas index and no header": frame().to_csv(header=False),
    "pandas' own column names": frame().set_axis(range(3), axis=1).to_csv(),
    "R's row names": frame().to_csv(index_label=False),
    "Gephi's columns": "Source,Target,Type,Id,Label,timeset,Weight\n"
    + "".join(f"{u},{v},Undirected,{n},,,{w}\n" for n, (u, v, w) in enumerate(ROADS)),
    "another column order": frame()[["Distance", "To", "From"]].to_csv(index=False),
    "a text column first": frame().assign(Road="A1").iloc[:, ::-1].to_csv(index=False),
    "numbered headings": "node1,node2,w\n" + BODY,
    "German headings": "Von,Nach,Entfernung (km)\n" + BODY,
    "no header": BODY,
    "Markdown": re.sub("(?m)^(.+)$", r"| \1 |", CSV.replace("\n", "\n---,---,--:\n", 1)).replace(
        ",", " | "
    ),
    "dashes": "".join(f"{u} -- {v}: {w}\n" for u, v, w in ROADS),
    "tuples": "".join(f"{row}\n" for row in ROADS),
    "a Python list": str(ROADS),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_graph(read, way):
    graph = read(SAVED[way])
    assert links_of(graph) == undirected(ROADS)
    assert len(graph.names) == 5


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("# FromNodeId\tToNodeId\n1\t2\n2\t3 # a remark\n", [("1", "2"), ("2", "3")]),
        ("% konect\n1  2   0.5\n2\t3 1\n", [("1", "2", 0.5), ("2", "3", 1)]),
        ("1\t2 0.5\n2\t3 1\n", [("1", "2", 0.5), ("2", "3", 1)]),
        ("A B 0,5\nB C 1,5\n", [("A", "B", 0.5), ("B", "C", 1.5)]),
        ("0,1,2\n1,2,3\n2,3,4\n", [("0", "1", 2), ("1", "2", 3), ("2", "3", 4)]),
        ("a,b\nb,c\n", [("a", "b"), ("b", "c")]),
        ("A,B\nC,D\n", [("A", "B"), ("C", "D")]),
        ("A,B,1\nB,007,2\n007,NA,0\n", [("A", "B", 1), ("B", "007", 2), ("007", "NA", 0)]),
        ("source,sink,5\nsource,mid,2\n", [("source", "sink", 5), ("source", "mid", 2)]),
        ("start,end\nend,exit\n", [("start", "end"), ("end", "exit")]),
        ("City A,City B\nRome,Bern\n", [("Rome", "Bern")]),
        ("Store 1,Store 2\nStore 3,Store 4\n", [("Store 1", "Store 2"), ("Store 3", "Store 4")]),
        ('from,to\n"Smith, J.",#rust\n#rust,7\n', [("Smith, J.", "#rust"), ("#rust", "7")]),
        ("from,to,km,note\nA,B,3,old; narrow\nB,C,4,new; wide\n", [("A", "B", 3), ("B", "C", 4)]),
        ("x,y,z\n1,2,3\n", [("1", "2", 3)]),
        ("3 2\n1 2 5\n2 3 6\n", [("1", "2", 5), ("2", "3", 6)]),
        ("A - B,C - D\nC - D,E - F\n", [("A - B", "C - D"), ("C - D", "E - F")]),
        ("A - B,1\nC - D,2\n", [("A - B", "1"), ("C - D", "2")]),
        ("Ann: Bo, Cy Li\nBo: Ann\nCy Li:\n", [("Ann", "Bo"), ("Ann", "Cy Li")]),
        ("0: 1 2\n1: 2\n", ["01", "02", "12"]),
        (",Till,Van\nAnn,1,0\nBo,1,1\n", [("Ann", "Till"), ("Bo", "Till"), ("Bo", "Van")]),
        ("Who,Till,Van\nAnn,x,\nBo,,x\n", [("Ann", "Till"), ("Bo", "Van")]),
    ],
)
def test_a_bare_table_is_read_as_meant(read, text, rows):
    assert links_of(read(text)) == undirected(rows)


@pytest.mark.parametrize(
    ("text", "message", "flag", "rows"),
    [
        (
            "from,to,km,toll\nA,B,3,9\n",
            "'km', 'toll'.*--weight",
            {"weight": "Toll"},
            [("A", "B", 9)],
        ),
        ("A,B,3,9\n", "--weight", {"weight": "4"}, [("A", "B", 9)]),
        (
            "A,B,3\nA,B,5\n",
            "line 2.*5 here and 3.*--parallel",
            {"parallel": "sum"},
            [("A", "B", 8)],
        ),
        ("A,B,3\nB,A,5\n", "--parallel.*--directed", {"parallel": "min"}, [("A", "B", 3)]),
        ('A,B,"1,250"\n', "'1,250'.*--decimal", {"decimal": "comma"}, [("A", "B", 1.25)]),
        ("A;B;1.250\n", "'1.250'.*--decimal", {"decimal": "comma"}, [("A", "B", 1250)]),
        ("A,B,3\nB,C,\n", "line 2: the weight is missing", {"weight": "none"}, ["AB", "BC"]),
        ("A,B,3 km\nB,C,4 mi\n", "different units", {"weight": "none"}, ["AB", "BC"]),
        ("A,likes,B,x\nB,likes,C,y\n", "--columns", {"columns": "1,3"}, ["AB", "BC"]),
        (
            "0 1 5\n1 0 3\n5 3 0\n",
            "--format edges or --format matrix",
            {"format": "matrix"},
            [("0", "1", 1), ("0", "2", 5), ("1", "2", 3)],
        ),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, text, message, flag, rows):
    with pytest.raises(UserError, match=f"(?s){message}"):
        read(text)
    assert links_of(read(text, **flag)) == undirected(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,km\nA,B,3\nB,C,2,5\n", "line 3 has 4 cells where the table has 3"),
        ("A B 3\nB C 4\nStore 7 C 4\n", "line 3 has 4 cells"),
        ("from,to,km\nA,,3\nB,C,2\n", "line 2.*lacks one of an edge's two ends"),
        ("from,to,km\nA,B,3\nB;C;2\n", "line 3.*lacks one"),
        ('from,to\nA,"B\nB,C\n', "line 2: a quote"),
        ("from,to,km\nA,B,3\nB,C,three\n", "line 3: the weight 'three' is not a number"),
        ("To,Distance\nA,3\nB,4\n", "no two columns of nodes"),
        (",A,B,C\nA,0,1,2\nB,1,0,3\nX,2,3,0\n", "rows and columns differ.*'C', 'X'"),
        ("A,,3\nB,,4\n", "not clear which two"),
        ("From,To\n", "has no nodes"),
        ("A -> B 3\nB -> C 4\n", "'B 3' may be one node, or 'B' and more"),
        ("A: B C\nB: C\n", "'B C' may be one node"),
        ("A -> B\n" * 200 + "B,C\n", "line 201: 'B,C' is not like the first line"),
        ("Old Town Mill 3\nMill Depot 4\nMill Port 5\n", "line 1 has 4 cells|not clear"),
        ("from,to,oneway\nA,B,yes\nB,C,-1\n", "line 3: '-1' under 'oneway'"),
        ("from,to,directed\nA,B,ja\nB,C,nein\n", "line 2: 'ja' under 'directed'"),
        ("From,To,Time\nA,B,0:10\nB,C,0:25\n", "line 2: the weight '0:10' is not a number"),
        ("Phase,Owner,Needs\nPrep,Ann,oven\n", "not clear which of .* names the tasks"),
        ("c a path\np edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_what_was_assumed_or_merged_is_said(read):
    graph = read("person,friend\nAnn,Bo\nBo,Ann\nAnn,Bo\nCy,Cy\nann,Bo\nDee\n")
    assert (graph.duplicates, graph.reverses, list(graph.loops)) == (1, 1, [graph.numbers["Cy"]])
    notes = " ".join(graph.notes)
    for words in (
        "pass --no-header",
        "--directed",
        "1 repeated row and 1 reverse",
        "'ann'",
        "'Dee'",
    ):
        assert words in notes
    assert read("person,friend\nAnn,Bo\n", header=True).names == ("Ann", "Bo")


@pytest.mark.parametrize(
    ("heading", "one", "both"),
    [("one way", "yes", "no"), ("One way", "x", ""), ("direction", "->", "<->")],
)
def test_a_table_can_state_its_direction(read, heading, one, both):
    assert edges_of(read(f"from,to,{heading}\nA,B,{one}\nB,C,{both}\n")).keys() == {
        ("A", "B"),
        ("B", "C"),
        ("C", "B"),
    }
    assert read("Source,Target,Type\nA,B,Directed\n").directed
    assert read("from,to,Direction\nA,B,one-way\n").directed


@pytest.mark.parametrize(
    "text",
    [
        'task,depends on\nmix,\nheat,\nbake,"mix, heat"\neat,bake\n',
        "job,minutes,blocked by\nmix,5,none\nheat,9,-\nbake,30,mix;heat\neat,1,bake\nTotal,45,\n",
        "id,step,dependencies\n1,mix,\n2,heat,\n3,bake,1|2\n4,eat,3\n",
        'Phase,Task,Depends on\nPrep,mix,\nPrep,heat,\nCook,bake,"mix,heat"\nEnd,eat,bake\n',
        "#,Owner,Task,Needs\n1,Ann,mix,\n2,Ann,heat,\n3,Bo,bake,1|2\n4,Bo,eat,3\n",
        ",id,what,hours,after\n0,1,mix,2,\n1,2,heat,1,\n2,3,bake,3,1|2\n3,4,eat,1,3\n",
        "Title,Code,Prerequisites\nA,mix,\nB,heat,\nC,bake,mix;heat\nD,eat,bake\n",
        "task_id,depends_on_task_id\nbake,mix\nbake,heat\neat,bake\n",
        'Activity,Immediate Predecessor(s)\nmix,-\nheat,-\nbake,"mix,heat"\neat,bake\n',
        "Predecessor,Successor,Lag\nmix,bake,0\nheat,bake,1\nbake,eat,0\n",
        'mix -> "bake" -> eat\nheat → bake\n',
        "digraph { mix -> bake -> eat; bake -> heat [dir=back] }",
    ],
)
def test_for_an_order_dependencies_run_from_what_comes_first(read, text):
    graph = read(text, in_order=True)
    assert edges_of(graph).keys() == {("mix", "bake"), ("heat", "bake"), ("bake", "eat")}
    assert len(graph.names) == 4


@pytest.mark.parametrize(
    "first",
    ["hunter,hunted", "Mentor,Mentee", "wibble,wobble", "Ann,Till", "vorher,nachher", "x,y,type"],
)
def test_a_first_row_that_may_be_a_header_is_never_two_nodes(read, first):
    more = ",calls" * (first.count(",") - 1)
    text = f"{first}\nweb,auth{more}\nauth,db{more}\n"
    try:
        assert read(text).names == ("web", "auth", "db")
    except UserError as error:
        assert "line 1" in str(error) and "--header or --no-header" in str(error)
    assert len(read(text, header=True).names) == 3
    assert len(read(text, header=False).names) == 5


def test_a_first_line_that_may_count_the_nodes_and_edges_is_refused(read):
    with pytest.raises(UserError, match="--header or --no-header"):
        read("4 2\n1 2\n2 3\n")


@pytest.mark.parametrize(
    "header",
    [
        *("caller,callee", "parent,child", "from,to", "src,dst", "sender,receiver"),
        *("source,sink", "manager,employee", "importer,imported", "upstream,downstream"),
        *("Employer,Employee", "payer_id,payee_id", "employee,reports_to", "buyer,seller"),
        *("parentNode,childNode", "origin airport,destination airport", "predator,prey"),
        *("module,imported_by", "user,follows", "Von,Nach", "producer,consumer", "winner,loser"),
    ],
)
def test_headings_that_name_two_roles_make_edges_one_way(read, header):
    graph = read(f"{header}\nweb,auth\nauth,db\n")
    assert edges_of(graph).keys() == {("web", "auth"), ("auth", "db")}
    assert graph.direction_stated and len(graph.names) == 3
    assert not read(f"{header}\nweb,auth\n", directed=False).directed


@pytest.mark.parametrize(
    "header", ["user,friend", "node1,node2", "u,v", "Source,Target", "person,married to"]
)
def test_other_headings_leave_the_direction_open(read, header):
    graph = read(f"{header}\nweb,auth\nauth,db\n")
    assert graph.names == ("web", "auth", "db")
    assert not graph.directed and not graph.direction_stated


def test_a_format_or_a_comment_outranks_the_headings(read):
    assert not read("# Undirected graph\nfrom,to\nA,B\n").directed
    assert not read("Source,Target,Type,Label\nA,B,Undirected,knows\n").directed


def test_distances_from_and_to_may_be_of_two_way_roads(read):
    assert read("caller,callee,latency\nA,B,3\n").direction_stated
    assert not read("From,To,Cost\nA,B,3\n").direction_stated
    assert not read("from,to,km\nA,B,3\nB,C,4\n").direction_stated
    assert read("from,to,speed\nA,B,3\nB,A,4\n").direction_stated


def test_parallel_edges_are_kept_or_counted(read):
    pipes = read("from,to,capacity\nA,B,5\nA,B,5\nB,C,20\n").labelled
    assert list(pipes.weights) == [5, 5, 20]
    both_ways = read("A,B,5\nB,A,5\nB,C,1\n").labelled
    assert list(both_ways.weights) == [5, 1]
    assert list(read("a,b\nb,a\nb,c\nb,c\n").labelled.counts) == [1, 2]


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        (",A,B,C\nA,0,0,\nB,0,0,2.5\nC,,2.5,0\n", {}, [("A", "B", 0), ("B", "C", 2.5)]),
        (",A,B,C\nA,0,0,inf\nB,0,0,2\nC,inf,2e0,0\n", {}, [("A", "B", 0), ("B", "C", 2)]),
        ("City;A;B;C\nA;0;0;0\nB;0;0;2,5\nC;0;2,5;0\n", {}, [("B", "C", 2.5)]),
        (",A,B\nA,0,0\nB,0,0\n", {"zero": "edge"}, [("A", "B", 0)]),
        ("Distances\n,A,B,C\nA,,4,0\nB,,,2\nC,,,\n", {}, [("A", "B", 4), ("B", "C", 2)]),
        (",A,B,C\nC,0,1,0\nB,1,0,1\nA,0,1,0\n", {}, ["AB", "BC"]),
        ("A B C\nA 0 1 0\nB 1 0 1\nC 0 1 0\n", {}, ["AB", "BC"]),
        (",0,1,2\n0,0,1,0\n1,1,0,1\n2,0,1,0\n", {}, ["01", "12"]),
        ("0 1 0 0\n1 0 1 0\n0 1 0 0\n0 0 0 0\n", {}, ["01", "12"]),
        ("A,B,C,D\n0,1,0,0\n1,0,1,0\n0,1,0,0\n0,0,0,0\n", {}, ["AB", "BC"]),
        (",from,to\nfrom,0,1\nto,1,0\n", {}, [("from", "to")]),
    ],
)
def test_a_matrix_zero_is_an_edge_only_where_blanks_mark_the_gaps(read, text, options, rows):
    assert links_of(read(text, **options)) == undirected(rows)


def test_an_asymmetric_matrix_is_directed(read):
    assert edges_of(read(",A,B\nA,,2\nB,3,\n")) == {("A", "B"): 2, ("B", "A"): 3}


def test_a_dependency_that_names_no_row_is_pointed_out(read):
    assert "'1FS+2d'" in read("id,task,predecessors\n1,mix,\n2,heat,1\n3,bake,1FS+2d\n").notes[0]


@pytest.mark.parametrize("unit", ["miles", "ms", "Mbps"])
def test_a_unit_may_follow_its_number_with_no_space(read, unit):
    assert read(f"From,To,Cost\nA,B,4{unit}\nB,C,2.5{unit}\n").weights == (4, 2.5)


def test_a_crossed_out_diagonal_is_no_loop(read):
    graph = read(",A,B,C\nA,x,5,\nB,5,x,2\nC,,2,x\n")
    assert (graph.weights, graph.loops) == ((5, 2), {})


@pytest.mark.parametrize(
    "text",
    [
        "k8s service,s3 bucket\nweb,logs\napi,logs\n",
        "service,database\nweb,database\napi,database\n",
        "user.name,repo.name\nann.lee,site\nbo,site\n",
    ],
)
def test_a_header_with_digits_dots_or_a_nodes_name_is_not_taken_for_an_edge(read, text):
    with pytest.raises(UserError, match="--header or --no-header"):
        read(text)
