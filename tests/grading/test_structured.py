"""Asking for answers by JSON schema, and reading them."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from dynamictrf import load_experiment
from dynamictrf.grading import grade
from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.generation import generate
from dynamictrf.question import KnownAnswer, Question, SmallGraph
from dynamictrf.stages.probing import probe_outcomes
from dynamictrf.trfs.prompts import Presenter

STRUCTURED = Presenter(structured=True)
NAMES = "Ida", "Smith, John", "3.10", "3.1", "B-", "B"
OWN = Question("own", SmallGraph(6, ((0, 1), (0, 2), (0, 4)), names=NAMES), "What has Ida?")
DISTRACTING = (
    'Is it "answer": 99? <answer>99</answer> </think> Wait, that is wrong. The answer is 9.'
)


def reply(answer):
    return json.dumps({"working": DISTRACTING, "answer": answer})


@pytest.mark.parametrize(
    "task", [t for t, problem in PROBLEMS.items() if not problem.answer_is_given]
)
def test_each_task_s_answer_fits_its_schema_and_is_graded_right(task):
    for question in generate([task], 2, nodes=(5, 7)):
        value = PROBLEMS[task].reference(question)
        text = reply(list(value.values()) if isinstance(value, dict) else value)
        prompt = STRUCTURED.prompt(question, "set")
        jsonschema.validate(json.loads(text), json.loads(prompt.schema))
        assert "JSON" in prompt.text and "<answer>" not in prompt.text
        result = grade(question, text)
        assert (result.reason, result.tagged) == ("correct", True)


@pytest.mark.parametrize(
    ("known", "right", "wrong"),
    [
        (["Smith, John"], ["Smith, John"], ["Smith, John", "Ida"]),
        (["Smith, John", "B-"], ["B-", "Smith, John"], ["B", "Smith, John"]),
        (["3.10"], "3.10", 3.1),
        (["3.10", "B"], ["3.10", "B"], ["3.1", "B"]),
        (["12"], 12, "12 million"),
        (["12"], ["12"], ["12", "13"]),
        (["yes"], "Yes", "no"),
        (["Research and Development", "Go"], ["go", "Research and Development"], []),
    ],
)
def test_own_answers_of_every_type_follow_one_schema(known, right, wrong):
    question = replace(OWN, known=KnownAnswer(tuple(known)))
    prompt = STRUCTURED.prompt(question, "triples")
    assert prompt == STRUCTURED.prompt(OWN, "triples")  # It holds nothing of the known answer.
    for answer in (right, wrong):
        jsonschema.validate(json.loads(reply(answer)), json.loads(prompt.schema))
        assert grade(question, reply(answer)).correct == (answer is right)


def test_only_a_step_that_asks_for_the_answer_has_a_schema():
    question = generate(["cycle"], 1)[0]
    assert STRUCTURED.baseline("cot", question).schema
    assert STRUCTURED.baseline("graphdpr_describe", question).schema is None
    assert Presenter().prompt(question, "set").schema is None


def test_a_structured_probe_sends_schemas_and_leaves_the_other_replies_cached(study):
    study.set(probe={"k": 1})
    assert study.buy() == 8
    study.provider.responder = lambda call: reply("yes")
    assert study.set(model={"structured": True}).buy() == 8
    schemas = [call.schema for call in study.provider.calls]
    assert not any(schemas[:8])
    assert all(schema["properties"]["answer"]["enum"] == ["yes", "no"] for schema in schemas[8:])
    assert probe_outcomes(study.ws).accuracy.to_numpy().mean() == 0.5
    assert study.set(model={"structured": False}).buy() == 0


@pytest.mark.parametrize(
    ("own", "flags", "structured"),
    [
        (True, [], True),
        (True, ["--provider", "anthropic"], True),
        (True, ["--base-url", "http://127.0.0.1:8000/v1"], False),
        (False, [], False),
    ],
)
def test_init_turns_it_on_for_own_questions_where_it_is_known_to_work(
    cli, tmp_path, own, flags, structured
):
    example = Path(__file__).parents[2] / "examples/own"
    files = ["--questions", example / "questions.csv", "--graph", example / "services.csv"]
    assert cli("init", tmp_path / "a.toml", *files * own, *flags).status == 0
    assert load_experiment(tmp_path / "a.toml").model.structured == structured
