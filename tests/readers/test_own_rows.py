import csv
import json

import openpyxl
import pandas as pd
import pytest

from dynamictrf.errors import UserError
from dynamictrf.graph.bounds import Bounds
from dynamictrf.readers.outcome_files import read_routed
from dynamictrf.readers.own_questions import OwnOptions, OwnRows
from dynamictrf.readers.question_files import read_questions, write_questions

TRIPLES = [["otter", "eats", "trout"], ["otter", "eats", "crab"], ["otter", "in", "Bath, Avon"]]
OTTER = {"question": "What does the otter eat?", "answer": ["trout", "crab"], "triples": TRIPLES}
CYCLE = {"task": "cycle", "nodes": 3, "edges": [[0, 1]]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kb.tsv").write_text("".join("\t".join(row) + "\n" for row in TRIPLES))
    return tmp_path


def saved(folder, *rows):
    (folder / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "q.jsonl"


def table(folder, *rows):
    with (folder / "q.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(rows)
    return folder / "q.csv"


def read(file, **extent):
    options = OwnOptions(file.parent / "kb.tsv", Bounds(**extent))
    return read_questions(file, own=OwnRows(file, options))


@pytest.mark.parametrize(
    ("cell", "match", "answers", "matched"),
    [
        *(
            (cell, "", ("trout", "crab"), "all")
            for cell in (
                *("trout, crab", "trout; crab", "trout|crab", "trout\ncrab", "trout and crab"),
                *('["trout", "crab"]', "['trout', 'crab']", "['trout' 'crab']", "[trout, crab]"),
                *("[“trout”, “crab”]", "- trout\n- crab"),
            )
        ),
        ("trout -> crab", "", ("trout", "crab"), "ordered"),
        ("eel, pike", "Any", ("eel", "pike"), "any"),
        ("Bath, Avon", "any", ("Bath, Avon",), None),
        ("Bath, Avon; crab", "", ("Bath, Avon", "crab"), "all"),
        ("March 3, 2020", "", ("March 3, 2020",), None),
        ("TRUE", "", ("yes",), None),
        ("No.", "", ("no",), None),
        ("3.0", "", ("3",), None),
        ("2,5", "all", ("2.5",), None),
        ("1,250,000", "", ("1250000",), None),
        ("1.5E+03", "", ("1500",), None),
        ("-4", "", ("-4",), None),
        ("007", "", ("007",), None),
        ("None", "", ("None",), None),
    ],
)
def test_an_answer_is_read_as_people_type_it(folder, cell, match, answers, matched):
    [question] = read(table(folder, ["question", "answer", "match"], ["Otter?", cell, match]))
    assert (question.known.values, question.known.match) == (answers, matched)


@pytest.mark.parametrize(
    "header", [["Question", "Expected answer:"], ["QUESTIONS", "Answer(s)"], ["Q", "A"]]
)
def test_headers_have_other_spellings(folder, header):
    [question] = read(table(folder, header, ["What does the otter eat?", "trout; crab"]))
    assert (question.text, question.known.values) == (OTTER["question"], ("trout", "crab"))


def test_every_format_gives_the_same_questions(folder):
    rows = [("Is the otter hungry?", True), ("How many does it eat?", 2), ("Who eats?", "otter")]
    book = openpyxl.Workbook()
    for row in [("My questions",), ("Question", "Answer"), *rows]:
        book.active.append(row)
    book.save(folder / "q.xlsx")
    pd.DataFrame(rows, columns=["question", "answer"]).astype(str).to_parquet(folder / "q.parquet")
    expected = read(saved(folder, *({"question": q, "answer": a} for q, a in rows)))
    assert [question.known.values for question in expected] == [("yes",), ("2",), ("otter",)]
    assert read(table(folder, ["question", "answer"], *rows)) == expected
    assert read(folder / "q.xlsx") == read(folder / "q.parquet") == expected


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_an_exported_file_reads_back_as_the_same_questions(folder, suffix):
    nodes = [{"id": f"n {n}", "owner": f"Team {n}"} for n in range(9)]
    links = [{"source": f"n {n}", "target": f"n {n + 1}", "weight": n / 2} for n in range(8)]
    (folder / "g.json").write_text(json.dumps({"nodes": nodes, "links": links}))
    rows = [
        OTTER | {"task": "cycle", "match": "any"},
        OTTER | {"question": "=Otter?", "answer": "eel; pike", "task": "-x", "split_key": "1e5"},
        OTTER | {"question": "How many?", "answer": 2},
        {"question": "Who is past n 1?", "answer": "Team 8", "graph": "g.json"},
        CYCLE,
    ]
    questions = read(saved(folder, *rows), max_edges=4, attributes=("owner",))
    assert questions[3].known.outside == ("Team 8",) and questions[4].answer == "no"
    assert (("owner", "Team 1"),) in questions[3].graph.attributes
    write_questions(questions, folder / f"out.{suffix}")
    assert read_questions(folder / f"out.{suffix}") == questions


def test_a_built_in_row_that_also_words_its_question_stays_built_in(folder):
    worded, plain = read(saved(folder, CYCLE | {"question": "A cycle?", "graph": "g7"}, CYCLE))
    assert worded == plain
    theirs = CYCLE | {"task": "of another harness"}
    worded, plain = read_routed(saved(folder, theirs | {"question": "A cycle?"}, theirs))
    assert worded == plain


def test_rewordings_that_name_no_node_are_told_by_their_answer_unless_it_is_yes_or_no(folder):
    rows = [("How many?", 4), ("Count them.", 4), ("Is it wet?", "yes"), ("Is it cold?", "yes")]
    keys = [question.split_key for question in read(table(folder, ["question", "answer"], *rows))]
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("is_a", ["type", "rdf:type", "is_a", "instance of"])
def test_a_class_or_a_digit_named_in_passing_does_not_part_rewordings(folder, is_a):
    triples = [["Ops", is_a, "team"], ["Ops", "owns", "Cart"], ["Pay", "tier", "2"]]
    texts = ["Who owns Cart?", "Which team owns Cart?", "Who, within 2 hops, owns Cart?", "Pay?"]
    rows = ({"question": text, "answer": "Ops", "triples": triples} for text in texts)
    *same, other = (question.split_key for question in read(saved(folder, *rows)))
    assert len(set(same)) == 1 and other not in same


def test_a_sign_tells_two_questions_apart_and_two_answers(folder):
    head = ["question", "answer"]
    assert len(read(table(folder, head, ["otter > crab?", "yes"], ["otter < crab?", "no"]))) == 2
    with pytest.raises(UserError, match="with a different answer"):
        read(table(folder, head, ["Otter's balance?", "5"], ["Otter's balance?", "-5"]))


def test_bad_rows_are_listed_together_each_with_its_cause(folder):
    (folder / "big.tsv").write_text("".join(f"n{n}\tnear\tn{n + 1}\n" for n in range(200)))
    good = {"question": "What does the otter eat?", "answer": "trout"}
    file = saved(
        folder,
        good,
        good | {"graph": "gone.csv"},
        {"question": "Why?"},
        good | {"about": "oter"},
        good | {"graph": "big.tsv"},
        good | {"question": "what does the Otter eat", "answer": "crab"},
        good | {"hops": 0},
        good | {"match": "some"},
        good | {"answer": "1,250"},
        good | {"graph": "gone.csv"},
        good | {"answer": "Trout"},
    )
    with pytest.raises(UserError) as raised:
        read(file)
    head, *lines = str(raised.value).splitlines()
    causes = [
        "line 2 (also line 10): The graph file",
        "line 3: `answer` is missing",
        "line 4: `about` has 'oter', which is not in the graph. Did you mean 'otter'?",
        "line 5: The question names no node",
        'line 6: this is the question of line 1 with a different answer: "crab" here',
        "line 7: `hops` is 0",
        "line 8: Unknown `match` 'some'",
        "line 9: `answer` is 1,250, which can be",
    ]
    assert head == "9 rows cannot be used."
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["question", "answer"], ["Otter?", "#N/A"]], "line 2: `answer` is #N/A, a formula's"),
        ([["question", "solution"], ["Otter?", "crab"]], "has only 'question', 'solution'"),
        ([["text", "answer"], ["Otter?", "crab"]], "no column that is headed `question`"),
        ([["Frage", "Antwort"], ["Otter?", "crab"]], "has no header.*Frage.*Head the columns"),
        ([["What does the otter eat?", "crab"]], "has no header.*Head the columns"),
        ([["nodes", "edges"], ["2", "[[0, 1]]"]], "has no header.*`task`, `nodes` and `edges`"),
        ([["question", "answer"], ["", "crab"]], "line 2: `question` is missing"),
        ([["question", "answer", "answer"], ["Otter?", "crab", "eel"]], "two columns"),
    ],
)
def test_a_bad_table_names_its_cause(folder, rows, message):
    with pytest.raises(UserError, match=message):
        read(table(folder, *rows))


def test_every_row_with_an_unquoted_comma_is_listed(folder):
    lines = ["question,answer", "Otter?,crab", "Well, otter?,crab", "Why?,", "So, otter?,eel"]
    (folder / "q.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"(?s)line 3 \(also line 5\): 3 cells.*line 4: `answer`"):
        read(folder / "q.csv")


def test_slips_in_a_label_and_words_for_an_empty_cell_change_nothing(folder):
    head = ["question", "answer", "task", "about", "hops", "match"]
    rows = [["Otter?", "crab", "Diet", "", "", ""], ["Otter?", "crab", "diet.", "-", "n/a", "N/A"]]
    first, second = read(table(folder, head, *rows))
    assert first == second


def test_an_attribute_is_shown_only_if_chosen_and_a_needed_one_is_named(folder, capsys):
    (folder / "kb.tsv").write_text("digraph { otter [diet=fish, age=3]; otter -> trout }")
    file = saved(folder, {"question": "Otter?", "answer": "Fish"})
    [hidden], [chosen] = read(file), read(file, attributes=("diet",))
    assert (hidden.graph.attributes, hidden.known.outside, chosen.known.outside) == (
        None,
        ("Fish",),
        None,
    )
    assert set(chosen.graph.attributes) == {(), (("diet", "fish"),)}
    assert capsys.readouterr().err.count('attributes = ["diet"]') == 1


def test_an_unknown_attribute_is_refused(folder):
    (folder / "kb.tsv").write_text("digraph { otter [diet=fish]; otter -> trout }")
    with pytest.raises(UserError, match="Did you mean 'diet'"):
        read(saved(folder, {"question": "Otter?", "answer": "fish"}), attributes=("diets",))


def test_grade_fit_and_route_take_own_rows(folder, cli):
    asked = {"question": OTTER["question"], "answer": "trout; crab"}
    replies = [asked | {"reply": f"<answer>{said}</answer>"} for said in ("Crab, trout", "crab")]
    graph = "--graph", folder / "kb.tsv"
    ran = cli("grade", saved(folder, *replies), *graph)
    assert [json.loads(line)["correct"] for line in ran.out.splitlines()] == [True, False]
    outcomes = [
        {"question": f"Otter {n}?", "task": task, "trf": trf, "correct": trf == best}
        for n in range(12)
        for task, best in (("diet", "yaml"), ("home", "dot"))
        for trf in ("yaml", "dot")
    ]
    assert cli("fit", saved(folder, *outcomes), "-o", folder / "router", *graph).status == 0
    file = table(folder, ["question", "task"], ["Otter?", "diet"], ["Otter?", "home"])
    ran = cli("route", folder / "router", file, *graph)
    assert [json.loads(line)["trf"] for line in ran.out.splitlines()] == ["yaml", "dot"]
