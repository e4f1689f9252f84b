"""Each miss gets the first step of its route that failed."""

import pandas as pd
import pytest

from dynamictrf.evaluation.causes import with_causes
from dynamictrf.question import KnownAnswer, Question, SmallGraph, Variant
from dynamictrf.readers.own_questions import NOTHING
from tests.support.shown_questions import QUESTIONS


def asked(text, *answers, match="all", outside=None, **graph):
    part = {"names": ("Ann", "Alien", "Heat", "2"), "relations": ("directed",) * 2, "about": (0,)}
    shown = SmallGraph(4, ((0, 1), (0, 2)), **part | graph)
    return Question("own", shown, text, KnownAnswer(answers, match, outside))


def cause_of(question, outcome="wrong", finish="stop", trf="triples", computed=False, calls=1):
    reply = {"question_id": question.id, "trf": trf, "outcome": outcome, "finish": finish}
    reply |= {"computed": computed, "calls": calls}
    return with_causes(pd.DataFrame([reply]), {question.id: question})["cause"].item()


FILMS, COUNT = "What did Ann direct?", "How many films did Ann direct?"
NAMESAKES = "Ann", "Alien", "Heat", "heat"
CUT_LIST = {"cut_lists": ((0, "directed", False, 2, 90),), "incomplete": True}
SHOWN = asked(FILMS, "Alien", "Heat")


@pytest.mark.parametrize("question", [SHOWN, QUESTIONS["cycle"]])
@pytest.mark.parametrize(
    ("outcome", "finish", "cause"),
    [
        ("right", "length", ""),
        ("wrong", "stop", "the model"),
        ("wrong", "length", "reply cut off"),
        ("cut_off", "length", "reply cut off"),
        ("unreadable", "stop", "reply unreadable"),
        ("unreadable", "refused", "abstained"),
        ("abstained", "stop", "abstained"),
    ],
)
def test_with_the_answer_shown_the_cause_lies_in_the_reply(question, outcome, finish, cause):
    assert cause_of(question, outcome, finish) == cause


@pytest.mark.parametrize(
    "question",
    [
        asked(FILMS, "Up", outside=("Up",)),
        asked(FILMS, "Alien", "Up", outside=("Up",), cut=(0,)),
        asked(COUNT, "90", cut=(0,)),
        asked(COUNT, "4", names=("Ann", "Alien", "Heat", "4"), incomplete=True),
        asked(COUNT, "1", relations=("directed", "wrote"), **CUT_LIST),  # She wrote one.
        asked(COUNT, "0", **CUT_LIST),
        asked(COUNT, "many", incomplete=True),
        asked("How many films were directed?", "2", about=(), incomplete=True),
        asked("What is the highest rating of Ann's films?", "2", incomplete=True),
        asked("Did Ann direct a western?", "no", **CUT_LIST),
        asked("Did Ann direct more than 50 films?", "yes", **CUT_LIST),
        asked("Which is Ann's longest film?", "Heat", incomplete=True),
        asked("Combien de films a faits Ann ?", "90", cut=(0,)),
        asked("Did Ann direct 2?", "yes", about=(0, 3), cut=(0,)),
        asked("Why did Ann retire?", "ill health", incomplete=True),
    ],
    ids=lambda question: question.text,
)
@pytest.mark.parametrize("outcome", ["wrong", "abstained", "cut_off"])
def test_what_a_part_lacks_is_never_the_models_mistake(question, outcome):
    assert cause_of(question, outcome) == "answer not shown"


@pytest.mark.parametrize(
    "question",
    [
        asked(FILMS, "Alien", "Up", match="any", outside=("Up",), cut=(0,)),
        asked(COUNT, "2"),
        asked(COUNT, "2", incomplete=True),
        asked(COUNT, "2", cut=(1,)),
        asked(COUNT, "0", relations=("wrote", "wrote"), cut=(1,)),
        asked(COUNT, "2", cut_lists=((0, "wrote", False, 1, 90),), incomplete=True),
        asked("Combien de films a faits Ann ?", "2", names=("Ann", "A", "B", "C"), cut=(1,)),
        asked("How many oscars has Ann?", "7", attributes=((("oscars", "7"),),), incomplete=True),
        asked("Did Ann direct at least 2 films?", "yes", incomplete=True),
        asked("Did Ann direct more films than 2?", "yes", about=(0, 3), cut=(1,)),
        asked("Did Ann direct 2?", "no", about=(0, 3), **CUT_LIST),
        asked("Did Ann direct Heat?", "yes", about=(0, 2, 3), names=NAMESAKES, cut=(1,)),
        asked(COUNT, "2", outside=("2",), names=("Ann", "Alien", "Heat", "Up")),
        asked("Who made Most?", "Alien", names=("Most", "Alien", "Heat", "2"), cut=(1,)),
        asked("Did Ann direct Heat?", "yes", about=(0, 2), cut=(0,)),
        asked("Why?", "ill health", incomplete=True, edge_attributes=((("n", "Ill health."),), ())),
    ],
    ids=lambda question: question.text,
)
def test_a_part_that_has_enough_leaves_the_miss_to_the_model(question):
    assert cause_of(question) == "the model"


@pytest.mark.parametrize(
    ("text", "about", "count"),
    [
        ("How many actors star in the films that Ann directed?", (0,), 3),
        ("How many films that Ann directed does Bo star in?", (0, 3), 1),
    ],
)
def test_a_count_is_shown_only_by_a_path_with_all_the_named_relations(text, about, count):
    names, relations = ("Ann", "Alien", "Heat", "Bo", "Cy", "Di"), ("directed",) * 2 + ("star",) * 3
    edges = (0, 1), (0, 2), (1, 3), (1, 4), (2, 5)
    part = SmallGraph(6, edges, True, names, relations, about=about, incomplete=True)
    for known, cause in (count, "the model"), (7, "answer not shown"):
        assert cause_of(Question("own", part, text, KnownAnswer((str(known),)))) == cause
    if len(about) == 1:  # Ann's two films are not what is counted.
        assert cause_of(Question("own", part, text, KnownAnswer(("2",)))) == "answer not shown"


def test_each_route_is_judged_by_its_own_part():
    lacking = Variant(SmallGraph(1, (), names=("Ann",)), ("Alien", "Heat"))
    variants = {"neighbourhood": Variant(NOTHING), "set": lacking}
    question = Question("own", SHOWN.graph, FILMS, SHOWN.known, variants=variants)
    causes = [cause_of(question, trf=trf) for trf in ("triples", "neighbourhood", "set", "cot")]
    assert causes == ["the model", "no node found", "answer not shown", "answer not shown"]


def test_a_computed_answer_is_not_excused_by_the_part_that_it_never_read():
    lacking = asked(FILMS, "Jaws", outside=("Jaws",))
    assert cause_of(lacking, trf="direct", computed=True, calls=0) == "wrong path"
    assert cause_of(lacking, trf="query", computed=True) == "wrong query"
    assert cause_of(lacking, trf="direct") == "answer not shown"  # It declined, and the model read.
