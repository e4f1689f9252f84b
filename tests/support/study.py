"""A small experiment against the loopback provider."""

import asyncio
import json
import time

from dynamictrf.engine import batch
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.loop import block_on
from dynamictrf.engine.workspace import Workspace
from dynamictrf.settings import load_experiment
from dynamictrf.stages.probing import probe_requests

PRICES = {"price_in": 2.0, "price_out": 10.0, "max_tokens": 200}


class Study:
    """By default 2 tasks x 2 questions x 2 TRFs x 3 samples: 24 calls. Changes add up."""

    def __init__(self, provider, folder, name="acme"):
        self.provider = provider
        self.file = folder / f"{name}.toml"
        self.settings = {
            "model": provider.settings(concurrency=4),
            "probe": {"trfs": ["set", "list"], "k": 3},
            "router": {"kind": "lookup"},
            "evaluation": {"questions": {"per_task": 1}, "k": 1},
        }
        self.questions(per_task=2, nodes=[6, 9], tasks=["connectivity", "cycle"])

    def set(self, **tables):
        for name, value in tables.items():
            merge = isinstance(value, dict)
            self.settings[name] = self.settings.get(name, {}) | value if merge else value
        self.settings = {name: value for name, value in self.settings.items() if value is not None}
        lines = (f"{name} = {_toml(value)}\n" for name, value in self.settings.items())
        self.file.write_text("".join(lines))
        return self

    def questions(self, **spec):
        return self.set(probe={"questions": self.settings["probe"].get("questions", {}) | spec})

    def speak(self, dialect, **model):
        return self.set(model=self.provider.settings(dialect, **model))

    @property
    def experiment(self):
        return load_experiment(self.file)

    @property
    def ws(self):
        return Workspace(self.experiment)

    def buy(self):
        """Probe through the engine alone, and return how many requests the provider got."""
        before, ws = len(self.provider.calls), self.ws
        asyncio.run(buy_directly(ws, probe_requests(ws), "probe"))
        return len(self.provider.calls) - before

    def replies(self):
        ws = self.ws
        return ws.replies(probe_requests(ws))


def buy_in_batches(ws, requests, tick=lambda: None):
    block_on(batch.buy_in_batches(ws, requests), tick, every_s=0.02)


def collect_batches(ws, requests):
    block_on(batch.collect_batches(ws, requests))


def _toml(value):
    if isinstance(value, dict):
        pairs = (f"{key} = {_toml(item)}" for key, item in value.items() if item is not None)
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def eventually(look, seconds=120, every=0.05):
    """Return what `look` finds, once that is something."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"nothing after {seconds} s"
        time.sleep(every)
    return found
