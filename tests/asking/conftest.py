import json
from pathlib import Path

import pytest

from dynamictrf import ask


@pytest.fixture
def roads():
    """Numbered 0 Depot, 1 Mill, 2 Harbour, 3 Old Town, 4 Store 7, 5 Market, 6 Store 12."""
    return Path(__file__).parents[2] / "examples" / "roads.csv"


@pytest.fixture
def graph_file(tmp_path):
    def save(text, name="graph.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def dry_run(cli):
    def run(*arguments):
        ran = cli("ask", *arguments, "--dry-run", "--json")
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return run


@pytest.fixture
def answered(study, provider):
    """Ask a model that gives `reply`. Each reply gets a revision, so none comes from the cache."""

    def run(graph, question, reply, **flags):
        provider.responder = lambda call: f"<answer>{reply}</answer>"
        return ask(graph, question, study.set(model={"revision": reply}).file, **flags)

    return run
