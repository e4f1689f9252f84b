"""Answers compared as values and as names. The replies and their verdicts are model-labelled."""

import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dynamictrf import grading, routed_messages
from dynamictrf.grading import answer_kind, grade, read_answer
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from tests.support.replies import asked


def value_of(answer, *others, text="What is the value of Hub?"):
    return asked(text, answer, "; ".join(f"Hub{n or ''}|value|{v}" for n, v in enumerate(others)))


# The known answer, the values in the graph, replies that are right, and replies that are wrong.
VALUES = [
    ("B-", ["B-", "B"], ["B-", "b-", "B−", "**B-**"], ["B", "B+", "AB-"]),
    ("O-", ["O-", "A+"], ["O-"], ["O", "O+"]),
    ("A", ["A", "A-", "A*"], ["A"], ["A-", "A+", "A*"]),
    ("F♯", ["F♯", "G"], ["F♯"], ["F", "F♭"]),
    ("_load", ["_load", "load"], ["_load", "`_load`", "\\_load"], ["load"]),
    ("init", ["init", "__init__"], ["init"], ["__init__"]),
    (".env", [".env", "env"], [".env"], ["env"]),
    ("User", ["User", "user"], ["User"], ["user"]),
    ("user_id", ["user_id", "user-id"], ["user_id"], ["user-id"]),
    ("€30", ["€30", "€45"], ["30 euros", "EUR 30", "30 €", "€30.00", "30"],
     ["$30", "£30", "30 USD", "€300"]),
    ("$1,200", ["$1,200"], ["1200 dollars", "USD 1200", "US$1,200", "$1.2k"],
     ["€1,200", "1200 pounds"]),
    ("£2.5 million", ["£2.5 million"], ["£2,500,000", "£2.5M"], ["£2.5", "$2.5 million"]),
    ("12 km", ["12 km", "30 km"], ["12km", "12 kilometres", "12,000 m", "twelve km", "12"],
     ["12 m", "12 miles", "12 kg"]),
    ("3 dB", ["3 dB"], ["3 decibels"], ["0 %", "3 dB m2"]),
    ("5kg", ["5kg"], ["5 kg", "5 kilograms", "5.0 kg"], ["5 g", "5 lb"]),
    ("15%", ["15%", "20%"], ["15 percent", "15 %", "15 per cent"], ["1.5%", "51%"]),
    ("-5 °C", ["-5 °C", "5 °C"], ["−5°C", "-5 degrees Celsius"], ["5 °C", "-5 °F"]),
    ("-5", ["-5", "5"], ["−5", "–5", "minus five", "-5.0"], ["5"]),
    ("12500", ["12500", "830"], ["12,500", "12 500", "12.5 thousand", "12,500 people"],
     ["12.5", "500"]),
    ("3", ["3", "7"], ["three", "3.0"], ["3 million", "3 thousand", "3k", "3 dozen",
     "thirty-three", "3.5"]),
    ("3", ["x"], ["three", "3 depots"], ["3 million", "three billion", "3 millions", "3M",
     "3 hundred"]),
    ("2500000", ["x"], ["2.5 million", "2.5M", "2,500,000"], ["2.5", "25 million"]),
    ("105", ["x"], ["one hundred and five", "one hundred five"], ["five", "one hundred"]),
    ("6", ["6", "11"], ["six"], ["thirty-six", "thirty six", "six hundred", "sixty"]),
    ("3.10", ["3.10", "3.1"], ["3.10"], ["3.1"]),
    ("007", ["007", "8"], ["007"], ["7"]),
    ("2A", ["2A", "3C"], ["2A", "2a"], ["2", "2B"]),
    ("12 Monkeys", ["12 Monkeys"], ["12 monkeys"], ["12", "12 Angry Men"]),
    ("1984-03-07", ["1984-03-07", "1991-11-20"],
     ["March 7, 1984", "7 March 1984", "7th of March, 1984", "Mar 7 1984", "7 mars 1984",
     "07.03.1984",
      "1984/03/07", "1984-03-07T00:00:00Z", "7. März 1984", "1984年3月7日",
     "Wednesday, 7 March 1984"],
     ["July 3, 1984", "1984", "March 1984", "March 7, 1985", "1984-07-03"]),
    ("1952-06-14", ["1952-06-14T00:00:00Z"],
     ["1952-06-14T00:00:00Z", "14 June 1952", "1952-06-14"], ["1952-06-15"]),
    ("1952-06-14 00:00:00", ["1952-06-14"], ["1952-06-14", "June 14, 1952"], ["June 1952"]),
    ("28/05/1997", ["1997-05-28"], ["1997-05-28", "May 28, 1997"], ["1997-05-27"]),
    ("5/28/97", ["1997-05-28"], ["1997-05-28"], ["1997-05-27"]),
    ("04/09/2020", ["2020-09-04"], ["4 September 2020"], ["April 9, 2020"]),
    ("2024-03-07 09:30", ["2024-03-07 09:30"], ["March 7, 2024 at 9:30 am"], ["2024-03-07"]),
    ("14:30", ["14:30", "09:00"], ["2:30 PM"], ["2:30 AM"]),
    ("frog", ["frog", "mayfly"], ["frogs", "a frog", "Frogs"], ["mayflies"]),
    ("berries", ["berries", "nuts"], ["berry"], ["nut"]),
    ("wolf", ["wolf", "knives"], ["wolves"], ["knife"]),
    ("A Quiet Quay", ["A Quiet Quay"], ["Quiet Quay"], ["Quay"]),
    ("fox", ["fox", "cat"], ["foxes"], ["cats"]),
    ("Alien", ["Alien", "Aliens"], ["Alien", "alien"], ["Aliens"]),
    ("The Lanterns", ["The Lanterns", "Grey Moths"], ["Lanterns", "the lanterns"],
     ["The Grey Moths"]),
    ("Netherlands", ["The Netherlands"], ["The Netherlands", "Netherlands"], ["Belgium"]),
    ("Node.js", ["Node.js", "Erlang"], ["NodeJS", "node js"], ["Node", "Next.js"]),
    ("Wi-Fi", ["Wi-Fi"], ["WiFi", "wi fi"], ["Li-Fi"]),
    ("Simon & Hale", ["Simon & Hale"], ["Simon and Hale"], ["Simon"]),
    ("Łódź", ["Łódź"], ["Lodz"], ["Lviv"]),
    ("张伟", ["张伟", "李娜"], ["张伟"], ["章伟"]),
    ("Mercury", ["Mercury (planet)", "Venus"], ["Mercury (planet)", "Mercury"], ["Venus"]),
    ("Mercury (planet)", ["Mercury (planet)"], ["Mercury"], ["Mercury (element)"]),
    ("Go", ["Erlang"], ["Go"], ["Rust"]),
    ("Ida Hale", ["Ida Hale", "Bo Lund"], ["Dr. Ida Hale", "Ida Hale, not Bo Lund"],
     ["Ida Hale's brother", "Ida Hale’s former editor", "the sister of Ida Hale",
     "a friend of Ida Hale",
      "anyone but Ida Hale", "everyone except Ida Hale", "someone other than Ida Hale",
     "Ida Hale Jr."]),
]  # fmt: skip


@pytest.mark.parametrize(("answer", "shown", "right", "wrong"), VALUES, ids=[v[0] for v in VALUES])
@pytest.mark.parametrize("shape", ["<answer>{}</answer>", "The value of Hub is {}."])
def test_another_spelling_is_right_and_another_value_is_wrong(answer, shown, right, wrong, shape):
    question = value_of(answer, *shown)
    passed = [text for text in right + wrong if grade(question, shape.format(text)).correct]
    assert passed == right


PLACES = "Ida|born in|Lyon; Lyon|country|France; Bo|born in|Oslo"
FILMS = "Ferry|genre|Action; Ferry|genre|Thriller; Dock|tag|action thriller; Ferry|tag|action"


@pytest.mark.parametrize(
    ("text", "answer", "facts", "reply", "correct"),
    [
        ("In which city was Ida born?", "Lyon", PLACES, "Lyon, France", True),
        ("In which city was Ida born?", "Lyon", PLACES, "Ida was born in Lyon in France.", True),
        ("In which city was Ida born?", "Lyon", PLACES, "the city of Lyon", True),
        ("In which city was Ida born?", "Lyon", PLACES, "Lyon, Oslo", False),
        ("In which country was Ida born?", "France", PLACES, "Lyon, France", True),
        ("In which city was Ida born?", "Lyon", f"{PLACES}; Ida|of|France", "Lyon, France", True),
        ("Where was Ida born?", "Arle", "Ida|born in|Arle, Norland", "Arle, Norland", True),
        ("Who won?", "Bo", PLACES, "Bo's team", False),
        ("Who won?", "Bo", PLACES, "someone else than Bo", False),
        ("Which genres does Ferry have?", "Action|Thriller", FILMS, "Action & Thriller", True),
        ("Where was Bo born?", "Oslo", PLACES, "Oslo, Norway", True),
        ("Which genres does Ferry have?", "Action|Thriller", FILMS, "Action, Thriller", True),
        ("Which genres does Ferry have?", "Action|Thriller", FILMS, "action; thriller", True),
        ("Which genres does Ferry have?", "Action|Thriller", FILMS, "Action/Thriller", True),
        ("Which version does A need?", "3.10", "A|needs|Python", "3.1", False),
        ("Which version does A need?", "3.10", "A|needs|Python", "3.10", True),
        ("In which year was Ida born?", "1984", "Ida|born|1984-03-07", "March 7, 1984", True),
        ("Why did A fail?", "Because B was down", "A|calls|B", "because B was down.", True),
        ("Who is A's mother?", "unknown", "A|calls|B", "The graph does not say.", True),
        ("Whom does B call?", "none", "A|calls|B", "Nobody", True),
        ("When did A and B open?", "1997-05-28|2003-09-16", "A|on|1997-05-28; B|on|2003-09-16",
         "May 28, 1997 and September 16, 2003", True),
        ("Which book did Ida write?", "Kiln", "Ida|wrote|Kiln", "Ida is the author of Kiln.", True),
    ],
)  # fmt: skip
def test_the_question_and_the_graph_settle_what_a_reply_names(text, answer, facts, reply, correct):
    assert grade(asked(text, answer, facts), f"<answer>{reply}</answer>").correct == correct


@pytest.mark.parametrize("name", ["Team 77", "Service 0", "Vicky", "Team 5 and Team 77"])
def test_a_tagged_name_that_the_graph_lacks_is_wrong_and_not_unreadable(name):
    question = asked("Who owns service 5?", "Team 5", "Service 5|owned by|Team 5")
    assert grade(question, f"<answer>{name}</answer>").outcome == "wrong"


TRIANGLE = Question("cycle", SmallGraph(3, ((0, 1), (1, 2), (2, 0))), known=KnownAnswer.of("yes"))
OWNS = "Checkout|calls|Ledger; Payments|owns|Checkout; Risk|owns|Search; Ledger|built|1990"


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("Ja", "Nein"),
        ("Oui.", "Non."),
        ("Sí", "No"),
        ("是", "否"),
        ("Да", "Нет"),
        ("Sim", "Não"),
        ("はい", "いいえ"),
        ("예", "아니요"),
        ("نعم", "لا"),
        ("हाँ", "नहीं"),
        ("**Evet**", "**Hayır**"),
        ("Ja, es gibt einen Zyklus.", "Nein, es gibt keinen Zyklus."),
        ("¡Sí!", "¡No!"),
        ("是的，图中有环。", "不是，图中没有环。"),
        ("Die Antwort ist ja.", "Die Antwort ist nein."),
        ("Oui, il y a un cycle.", "Non, il n'y a pas de cycle."),
        ("答案：是", "答案：否"),
    ],
)  # fmt: skip
def test_yes_and_no_are_read_in_other_languages(yes, no):
    own = asked("Ruft Checkout Ledger auf?", "Ja", OWNS)
    triangle = routed_messages(nx.cycle_graph(3), "Is there a cycle?")
    for shape in ("<answer>{}</answer>", "{}"):
        replies = shape.format(yes), shape.format(no)
        read = [(answer.answer, answer.correct) for answer in map(triangle.read, replies)]
        assert read == [("yes", True), ("no", False)]
        assert [grade(own, reply).outcome for reply in replies] == ["right", "wrong"]
    assert grade(TRIANGLE, "<answer>Ja oder Nein</answer>").outcome == "unreadable"


@pytest.mark.parametrize(
    ("reply", "finish", "outcome"),
    [
        ("<answer>Unknown</answer>", "stop", "abstained"),
        ("<answer>N/A</answer>", "stop", "abstained"),
        ("<answer>I don't know</answer>", "stop", "abstained"),
        ("<answer>Cannot be determined from the graph.</answer>", "stop", "abstained"),
        ("<answer>Not enough information</answer>", "stop", "abstained"),
        ("I looked at every edge. The graph does not say.", "stop", "abstained"),
        ('{"working": "", "answer": null}', "stop", "abstained"),
        ("<answer>Unknown</answer> That is because the", "length", "abstained"),
        ("Let me look at the edges.", "stop", "unreadable"),
        ("", "stop", "unreadable"),
        ("Let me look at the edges. The answer is 1", "length", "cut_off"),
        ("<think>Let me look at the", "length", "cut_off"),
        ('{"working": "Yes, so the answer is 1. Payments', "length", "cut_off"),
        ("", "length", "cut_off"),
    ],
)
def test_a_grade_says_why_a_reply_has_no_answer(reply, finish, outcome):
    count, owner = asked("How many?", "1", OWNS), asked("Who owns Checkout?", "Payments", OWNS)
    for question in (TRIANGLE, count, owner):
        result = grade(question, reply, finish=finish)
        assert (result.outcome, result.parsed, result.correct) == (outcome, None, False)


@pytest.mark.parametrize(
    ("text", "parsed"),
    [("Who owns the service that calls Ledger?", "Payments"), ("What calls Ledger?", "Checkout")],
)
def test_the_question_decides_which_name_in_a_sentence_is_the_answer(text, parsed):
    reply = "Payments owns Checkout, which calls Ledger."
    assert read_answer(asked(text, None, OWNS), reply) == [parsed]


WORDS = [
    "Payments", "Checkout", "Ledger", "Risk", "Search", "Billing", "Go", "owns", "calls", ",",
     ".",
    "and", "or", "not", "which", "is", "so", "the answer is", "yes", "no", "2", "1990", "twelve",
    "3 million", "March 7, 1984", "€30", "\n", "unknown",
]  # fmt: skip
KNOWN = {
    "names": [
        "Payments",
        "Checkout",
        "Ledger",
        "Billing",
        "Go",
        "Risk|Payments",
        "1984-03-07",
        "€30",
    ],
    "number": ["2", "12", "3000000", "0.5"],
    "yes_no": ["yes", "no", "True"],
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=10).map(" ".join), st.booleans())
def test_a_reply_is_parsed_the_same_under_any_known_answer_of_one_type(text, tagged):
    reply = f"<answer>{text}</answer>" if tagged else text
    for kind, answers in KNOWN.items():
        questions = [asked("Who owns what calls Ledger?", answer, OWNS) for answer in answers]
        assert {answer_kind(question) for question in questions} == {kind}
        readings = [grade(question, reply).parsed for question in questions]
        assert readings == [readings[0]] * len(readings)


def test_plain_replies_are_graded_without_the_libraries_for_values():
    program = """
import sys
from dynamictrf.grading import grade
from dynamictrf.question import KnownAnswer, Question, SmallGraph
names = "Ida", "1984-03-07", "12 km", "Lyon"
graph = SmallGraph(4, ((0, 1),), names=names)
for answer in (*names, "7", "yes"):
    question = Question("own", graph, "What?", KnownAnswer((answer,)))
    assert grade(question, f"<answer>{answer}</answer>").correct
assert not grade(question, "<answer>Lyon</answer>").correct
print(*{"pint", "babel", "dateutil.parser"} & sys.modules.keys())
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert ran.stdout.strip() == ""


def test_the_grader_s_digest_covers_every_module_that_grading_imports():
    package = Path(grading.__file__).parents[1]
    covered = {file for pattern in grading.GRADING_CODE for file in package.glob(pattern)}
    sources = "".join(file.read_text() for file in package.glob("grading/**/*.py"))
    for module in set(re.findall(r"from dynamictrf\.([\w.]+) import", sources)) - {"digest"}:
        path = package / module.replace(".", "/")
        assert {path.with_suffix(".py"), path / "__init__.py"} & covered, module
