from dataclasses import dataclass
from pathlib import Path

import pytest

from dynamictrf.engine.workspace import Workspace
from dynamictrf.problems.generation import generate
from dynamictrf.settings import Experiment
from tests.support.provider import Provider
from tests.support.study import buy_in_batches


@dataclass
class Shop:
    """Three questions of each of two tasks, in two texts, with k=2: 24 calls."""

    server: Provider
    kind: str
    store: Path
    trfs: tuple = ("set", "list")

    def experiment(self, **settings):
        usual = {"batch": True, "max_tokens": 100, "price_in": 2.0, "price_out": 10.0}
        model = self.server.settings(self.kind, **usual | settings)
        return Experiment(store=str(self.store), model=model)

    def open(self, **settings):
        ws = Workspace(self.experiment(**settings))
        questions = generate(["cycle", "connectivity"], 3, nodes=(5, 8))
        return ws, ws.requests(questions, self.trfs, 2)

    def buy(self, **settings):
        buy_in_batches(*self.open(**settings))

    def replies(self):
        ws, requests = self.open()
        return ws.replies(requests)

    def spent(self):
        return self.open()[0].spent()

    def assert_bought_once(self, calls=24):
        assert len(self.replies()) == len(self.server.billed) == calls
        spent = self.spent()
        assert (spent.calls, spent.unsettled_calls) == (calls, 0)
        assert spent.usd == pytest.approx(self.server.spent(2.0, 10.0))
        assert not list(self.store.glob("experiments/*/batches/*.json"))


@pytest.fixture(params=["openai", "gemini"])
def shop(request, provider, tmp_path):
    return Shop(provider, request.param, tmp_path / "store")
