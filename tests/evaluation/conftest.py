import asyncio
import json

import pytest

from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import StoppedError
from dynamictrf.settings import load_experiment
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.probing import probe_outcomes, probe_requests, training_outcomes
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.reporting import write_report
from dynamictrf.stages.training import publish, train
from tests.support.provider import Answer

TASKS = ["connectivity", "cycle"]
# A probe with enough questions to show that a brief TRF is as accurate as the edge set.
AMPLE = {"questions": {"per_task": 40, "nodes": [7, 9], "tasks": TASKS}}


class Lab:
    """Experiments on a loopback model, run through the real engine and store, without Prefect.

    The model is right and brief where `strengths` pairs a task with a TRF, right at length in the
    edge set, and otherwise wrong.
    """

    def __init__(self, provider, folder):
        self.provider, self.folder = provider, folder
        self.strengths = {("connectivity", "list"), ("cycle", "matrix")}
        self.known = {}
        provider.responder = self.respond

    def respond(self, call):
        if call.text not in self.known:
            return Answer(f"{{note}} {call.number} <answer>yes</answer>", output_tokens=20)
        question, trf = self.known[call.text]
        if trf == "set":
            return Answer(f"<answer>{question.answer}</answer>", output_tokens=100)
        wrong = "no" if question.answer == "yes" else "yes"
        said = question.answer if (question.task, trf) in self.strengths else wrong
        return Answer(f"<answer>{said}</answer>", output_tokens=4)

    def write(self, name="acme", *, model=(), probe=(), router=(), **evaluation):
        sections = {
            "model": self.provider.settings(name=name, max_attempts=1) | dict(model),
            "probe": {"trfs": ["set", "list", "matrix"], "k": 1}
            | {"questions": {"per_task": 10, "nodes": [6, 9], "tasks": TASKS}}
            | dict(probe),
            "router": {"kind": "outcome"} | dict(router),
            "evaluation": {"questions": {"per_task": 3}, "k": 2} | evaluation,
        }
        path = self.folder / f"{name}.toml"
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in sections.items()))
        return path

    def open(self, name="acme", **settings):
        ws = Workspace(load_experiment(self.write(name, **settings)))
        questions = [*probe_questions(ws), *(q for s in evaluation_sets(ws).values() for q in s)]
        self.known |= {
            ws.presenter.prompt(question, trf).text: (question, trf)
            for question in questions
            for trf in ("set", "list", "matrix")
        }
        return ws

    def trained(self, name="acme", **settings):
        ws = self.open(name, **settings)
        asyncio.run(buy_directly(ws, probe_requests(ws)))
        outcomes = probe_outcomes(ws)
        training = training_outcomes(ws, outcomes)
        publish(ws, outcomes, training, train(ws, training))
        self.provider.reset()
        return ws

    def buy(self, ws):
        """Return the stops, of which a round can have one."""
        stops = []
        for requests in Calls(ws).rounds():
            try:
                asyncio.run(buy_directly(ws, requests))
            except StoppedError as stop:
                stops.append(stop)
        return stops

    def evaluate(self, ws):
        assert not self.buy(ws)
        return write_report(Calls(ws))


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value)


@pytest.fixture
def lab(provider, tmp_path):
    return Lab(provider, tmp_path)
