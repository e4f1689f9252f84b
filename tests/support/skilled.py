"""A loopback model with a set accuracy in each TRF, and the stages run on it without Prefect."""

import asyncio
from contextlib import suppress

from dynamictrf.engine.client import buy_directly
from dynamictrf.errors import StoppedError
from dynamictrf.stages import training
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.probing import probe_outcomes, probe_requests, training_outcomes
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.reporting import write_report
from tests.support.provider import Answer


def answer_with(study, held_out=None, **skills):
    """Give each TRF an accuracy and a reply length, on the study's yes-or-no questions.

    A skill may be a function of the question. `held_out` has other skills for the evaluation.
    """
    ws, replies = study.ws, {}
    tested = [question for questions in evaluation_sets(ws).values() for question in questions]
    for questions, its in ((probe_questions(ws), skills), (tested, skills | (held_out or {}))):
        for trf, skill in its.items():
            for number, question in enumerate(questions):
                accuracy, tokens = skill(question) if callable(skill) else skill
                # Misses are spread evenly, and fall on both answers.
                right = (number * 0.618034 + len(trf) / 7) % 1 < accuracy
                said = question.answer if right else {"yes": "no", "no": "yes"}[question.answer]
                text = ws.presenter.prompt(question, trf).text
                replies[text] = Answer(f"<answer>{said}</answer>", output_tokens=tokens)
    study.provider.responder = lambda call: replies.get(call.text, "<answer>yes</answer>")
    return study


def train(study):
    """Buy as much of the probe as the cap allows, and publish a version."""
    ws = study.ws
    with suppress(StoppedError):
        asyncio.run(buy_directly(ws, probe_requests(ws)))
    usable = training_outcomes(ws)
    return training.publish(ws, probe_outcomes(ws), usable, training.train(ws, usable))


def evaluate(study):
    """Buy as much of the evaluation as the cap allows, and return its verdict."""
    ws = study.ws
    for requests in Calls(ws).rounds():
        with suppress(StoppedError):
            asyncio.run(buy_directly(ws, requests))
    return write_report(Calls(ws)).verdict


def run(study):
    train(study)
    return evaluate(study)
