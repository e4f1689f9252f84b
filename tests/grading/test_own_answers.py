"""Grading users' own questions. The replies and their verdicts are model-labelled."""

import json
import unicodedata

import pytest
from hypothesis import given, settings

from dynamictrf.grading import answer_kind, chance, grade, known_answer
from tests.support.replies import assert_has_a_verdict, own, texts_of
from tests.support.shared import public_data

SERVICES = [
    ("Checkout", "Ledger"), ("Payments", "Checkout"), ("Payments API", "Checkout"),
    ("Risk", "Search"), ("Search", "Index"), ("Apollo 11", "Risk"),
]  # fmt: skip
FOOD = [("otter", "trout"), ("otter", "crab"), ("crab", "kelp")]
OWNER = own("Who owns the service that calls Ledger?", "Payments", SERVICES)
CALLER = own("Which service calls Ledger?", "Checkout", SERVICES)
DIET = own("What does the otter eat?", ["trout", "crab"], FOOD)
A_MEAL = own("Name a food of the otter.", ["trout", "crab"], FOOD, "any")
CHAIN = own("How does kelp feed the otter?", ["kelp", "crab", "otter"], FOOD, "ordered")
WHETHER = own("Does Checkout call Ledger?", "Yes", SERVICES)
COUNT = own("How many services does Apollo 11 use?", "2", SERVICES)
YEAR = own("When was Ledger first released?", "1990", SERVICES)
EITHER = own("Which is older, Risk or Search?", "Risk", SERVICES)
LANGUAGE = own("What is the caller of Ledger written in?", "Go", SERVICES)
IDLE = own("Which service does not call Ledger?", "Search", SERVICES)
PARENT = own(
    "who is the parent of anna_of_cleves 's son ?", "anna_of_cleves", [("anna_of_cleves", "rudolf")]
)

RIGHT = [
    *((OWNER, text) for text in (
        "Payments", "payments.", "**Payments**", '"PAYMENTS"', "`Payments`", "_Payments_",
        "The Payments team", "Payments Team", '["Payments"]', "$\\text{Payments}$",
        "Payments (it owns Checkout)", "Payments, not Risk", "Not Risk, but Payments.",
        "Payments, which owns Checkout", "Payments owns the service that calls Ledger.",
        "Checkout calls Ledger, and Payments owns Checkout.", "Ledger -> Checkout -> Payments",
        "The service that calls Ledger is Checkout, which is owned by Payments.",
        "Ledger is called by Checkout.\nCheckout is owned by Payments.",
        "Payments is the owner of Checkout.", "For Ledger, Payments is the owner.",
        "Based on the graph, Payments.", "It is Payments, because Risk only owns Search.",
        "Risk owns Search. Search calls Index. So the owner is Payments.",
        "1. Checkout calls Ledger.\n2. Payments owns Checkout.\n\n**Answer:** Payments",
        "Payments\n\nThe graph also shows that Risk owns Search, and that Search calls Index.",
        "Payments. Payments. Payments. Payments", "\\boxed{Payments}",
        "Who owns the service that calls Ledger? Payments.",
        "The answer is Risk. Wait, that is wrong. The answer is Payments.",
    )),
    (CALLER, "Checkout calls Ledger, and it is owned by Payments."),
    *((DIET, text) for text in (
        "trout, crab", "Crab and trout", "crab; trout", "- trout\n- crab", "1. Trout\n2. Crab",
        '["crab", "trout"]', "The otter eats trout and crab.", "the trout, the crab",
        "The otter eats trout. It also eats crab.", "trout (a fish) and crab (which eats kelp)",
        "The otter eats:\n* **trout**: a fish\n* **crab**: a shellfish", "trout and crab, not kelp",
        "The otter eats trout and crab. The crab eats kelp.", "trout\ncrab",
        "<ul><li>trout</li><li>crab</li></ul>",
    )),
    *((A_MEAL, text) for text in ("crab", "trout", "trout and crab", "trout or crab")),
    *((CHAIN, text) for text in (
        "kelp, crab, otter", "kelp → crab → otter", "1. kelp\n2. crab\n3. otter",
        "First kelp, then crab, and finally the otter.",
    )),
    *((WHETHER, text) for text in ("Yes", "**yes**, it does.", "True")),
    *((COUNT, text) for text in (
        "2", "two", "2.0", "Apollo 11 uses 2 services.", "It uses two: Risk and Search.",
    )),
    (YEAR, "Ledger was first released in 1990."),
    (EITHER, "Risk"),
    (EITHER, "Risk is older than Search."),
    (EITHER, "Of Risk and Search, the older is Risk."),
    (LANGUAGE, "Checkout calls Ledger, and is written in Go."),
    (IDLE, "Search does not call Ledger."),
    (PARENT, "Anna of Cleves"),
    (PARENT, "The son of anna_of_cleves is rudolf, and his parent is anna_of_cleves."),
]  # fmt: skip
WRONG = [
    *((OWNER, text) for text in (
        "Payments API", "The owner is payments_api.", "payments-db", "Global Payments", "Risk",
        "Checkout", "Ledger", "Not Payments", "Payments does not own it.", "Payments or Risk",
        "Payments, Risk", "Payments/Risk", "Payments or Billing", "Billing or Payments",
        "Payments, Billing", "Either Checkout or Payments", "Payments. Or Risk.", "Maybe Payments",
        "Is it Payments?", "It is Risk, not Payments.", "Risk rather than Payments",
        "Checkout, Ledger, Payments, Payments API, Risk, Search, Index, Apollo 11",
        "Checkout\nLedger\nPayments\nPayments API\nRisk\nSearch\nIndex",
        "Payments owns Checkout. Risk owns Search. Search calls Index.",
        "Payments owns Checkout, but the answer is Risk.", "Payments is a team, so it is Risk.",
        "I cannot tell whether Payments owns it.", "The graph does not say that Payments owns it.",
        "The answer is Payments. No, it is not Payments.", "Es ist nicht Payments.", "unknown", "",
    )),
    *((DIET, text) for text in (
        "trout", "trout, crab, kelp", "otter, trout, crab", "trout, crab and shark", "none",
        "shark, trout, crab", "trout or crab", "trout but not crab", "- trout\n- crab\n- shark",
        "The otter eats neither trout nor crab.", "The nodes are otter, trout and crab.",
    )),
    *((A_MEAL, text) for text in ("kelp", "crab or kelp", "otter, trout, crab, kelp")),
    *((CHAIN, text) for text in ("otter, crab, kelp", "kelp, otter", "kelp, crab, trout, otter")),
    *((WHETHER, text) for text in ("No", "Yes or no", "Does Checkout call Ledger?")),
    *((COUNT, text) for text in ("12", "2 or 3", "not 2", "Apollo 11", "more than 2")),
    (EITHER, "Search is older than Risk."),
    (EITHER, "Which is older, Risk or Search?"),
    (EITHER, "Risk and Search"),
    (PARENT, "The son of anna_of_cleves is rudolf."),
    (PARENT, "anna_of_cleves has a son."),
]  # fmt: skip


def named(value):
    return value[:50] if isinstance(value, str) else value.text[:12]


@pytest.mark.parametrize(("question", "text"), RIGHT, ids=named)
def test_a_right_answer_counts_with_or_without_tags(question, text):
    assert grade(question, f"Risk? Let me see. <answer>{text}</answer>").reason == "correct"
    assert grade(question, text).reason == "correct"


@pytest.mark.parametrize(("question", "text"), WRONG, ids=named)
def test_a_denied_partial_or_doubled_answer_is_wrong(question, text):
    assert not grade(question, f"<answer>{text}</answer>").correct
    assert not grade(question, text).correct


@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("<think>Payments</think>Risk", False),
        ("<think>So it is <answer>Payments</answer>, I", False),
        ("<think>Risk</think>Payments", True),
        ("<answer>Risk</answer> or <answer>Payments</answer>", False),
        ("Not Risk. <|begin_of_box|>Payments<|end_of_box|>", True),
        ("\\boxed{Risk} or \\boxed{Payments}", False),
        ('{"why": "Risk owns Search", "answer": ["Payments"]}', True),
        ("Payments\nQuestion: Who owns Search?\nAnswer: Risk", True),
        ("Payments is one team. Next, let me look at the", False),
    ],
)
def test_only_the_part_of_a_reply_that_is_its_answer_counts(reply, correct):
    assert grade(OWNER, reply).correct == correct


NAMES = [
    "No", "None", "A", "It", "Not Applicable", "Smith, John", "Research and Development", "R&D",
    "To Be or Not to Be", "Who Are You?", "St. John's", "C", "C++", "C#", "1990", "3.14", "-5", "5",
    "007", "Apollo", "Apollo 11", "Mercury", "Mercury (planet)", "José", "Jose", "Straße", "İzmir",
    "Москва", "東京", "東京大学", "서울", "दिल्ली",
    "القاهرة", "กรุงเทพ", "🦦", "a.b@c.org", "<b>x</b>",
]  # fmt: skip
HUB = [("Hub", name) for name in NAMES]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_is_found_and_no_other_passes_for_it(name):
    question = own("Which one does Hub use?", name, HUB)
    for shape in ("<answer>{}</answer>", "{}", "The answer is **{}**.", 'Hub uses "{}".'):
        assert [n for n in NAMES if grade(question, shape.format(n)).correct] == [name]
    listed = own("Which does Hub use?", [name, "Zed"], [*HUB, ("Hub", "Zed")])
    assert grade(listed, f"<answer>{name}, Zed</answer>").correct
    assert grade(listed, f"<answer>Zed and {name}</answer>").correct
    assert not grade(question, f"<answer>{'; '.join(NAMES)}</answer>").correct


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("José Núñez", unicodedata.normalize("NFD", "JOSÉ NÚÑEZ")),
        ("José Núñez", "Jose Nunez"),
        ("José", json.dumps(["José"])),
        ("united_kingdom", "The United Kingdom."),
        ("United Kingdom", "united\\_kingdom"),
        ("R&D", "R&amp;D"),
        ("Straße", "STRASSE"),
        ("東京", "答えは東京です。"),
        ("Москва", "Это «МОСКВА»."),
    ],
)
def test_a_name_may_be_spelled_another_way(name, reply):
    assert grade(own("Where is Hub?", name, [("Hub", name), ("Hub", "Zed")]), reply).correct


def test_the_word_no_is_not_taken_for_a_node_of_that_name():
    question = own("Which one does Hub use?", "No", HUB)
    assert not grade(question, "There is no way to tell.").correct
    assert not grade(question, "No, I cannot tell.").correct


@pytest.mark.parametrize(
    ("question", "reply", "parsed", "reason"),
    [
        (OWNER, "risk", ["Risk"], "the answer is Payments"),
        (OWNER, "Risk or Payments", None, "the reply gives more than one answer"),
        (OWNER, "Billing", ["Billing"], "the answer is Payments"),
        (DIET, "trout", ["trout"], "the reply leaves out crab"),
        (DIET, "kelp, trout, crab", ["kelp", "trout", "crab"], "the reply also gives kelp"),
        (A_MEAL, "kelp", ["kelp"], "the answer is trout or crab"),
        (CHAIN, "otter, crab, kelp", ["otter", "crab", "kelp"], "the order is kelp; crab; otter"),
        (COUNT, "3", 3, "the answer is 2"),
        (WHETHER, "no", "no", "the answer is Yes"),
    ],
)
def test_a_wrong_verdict_says_why(question, reply, parsed, reason):
    verdict = grade(question, f"<answer>{reply}</answer>")
    assert (verdict.parsed, verdict.reason) == (parsed, reason)


@pytest.mark.parametrize(
    ("question", "kind", "guess"),
    [
        (WHETHER, "yes_no", 1 / 2),
        (COUNT, "number", 1 / 9),
        (YEAR, "number", 0),
        (OWNER, "names", 1 / 7),
        (LANGUAGE, "names", 0),
        (DIET, "names", 1 / 3),
        (A_MEAL, "names", 2 / 3),
        (CHAIN, "ordered", 1 / 24),
        (own("Which river is in Hub?", "No", [("Hub", "No"), ("Hub", "Po")]), "names", 1 / 2),
        (own("Is Po in Hub?", "No", [("Hub", "No"), ("Hub", "Po")]), "yes_no", 1 / 2),
    ],
)
def test_a_question_has_a_kind_a_chance_level_and_an_answer_that_passes(question, kind, guess):
    assert (answer_kind(question), chance(question)) == (kind, pytest.approx(guess))
    assert grade(question, f"<answer>{known_answer(question)}</answer>").correct


PIECES = [*"ǂǁ1 ,.:()\n", "Payments", "otter", "crab", " or ", "not ", "answer is ", "ǂ9ǂ", "ǁ9ǁ"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(texts_of(PIECES))
def test_any_text_gets_a_verdict(text):
    assert_has_a_verdict(text, (OWNER, DIET, CHAIN, COUNT, EITHER, WHETHER))


def test_real_questions_take_their_answers_and_not_the_node_on_the_way():
    folder = public_data("pathquestion")
    facts = [line.split("\t") for line in (folder / "2H-kb.txt").read_text().splitlines()]
    stories = []
    for line in (folder / "PQ-2H.txt").read_text().splitlines()[::6]:
        text, answers, path = line.split("\t")
        start, first, middle, second, end = path.split("#")[:5]
        edges = [(u, v) for u, _, v in facts if {u, v} & {start, middle}]
        question = own(text, answers[:-2].partition("(")[2].split("/"), edges, "any")
        story = f"The {first} of {start} is {middle}. The {second} of {middle} is {end}."
        stories.append(grade(question, story).correct)
        for reply in (end, f"<answer>{end.replace('_', ' ').title()}</answer>"):
            assert grade(question, reply).correct, (text, reply)
        for reply in (text, middle, ", ".join(question.graph.names)):
            assert not grade(question, reply).correct or middle in question.known.values, (
                text,
                reply,
            )
    # Some wordings name only the first step, so that the story's first sentence answers them.
    assert sum(stories) >= 0.95 * len(stories) > 0
