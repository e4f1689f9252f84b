"""The tutorial's own commands, on the built wheel, outside the checkout and without torch."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def required_by(package, extras, seen):
    """The names of all that a package needs, by its own metadata and by theirs."""
    for need in map(Requirement, package.requires or ()):
        applies = not need.marker or any(need.marker.evaluate({"extra": e}) for e in ["", *extras])
        if applies and (key := (canonicalize_name(need.name), *sorted(need.extras))) not in seen:
            seen.add(key)
            required_by(metadata.distribution(need.name), need.extras, seen)
    return {name for name, *_ in seen}


def link(package, site):
    """Install a package as links to our own copy, which spares unpacking and compiling it."""
    for file in package.files:
        if ".." not in file.parts and not (site / file).is_symlink() and file.locate().exists():
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).symlink_to(file.locate())


@pytest.fixture
def environment(tmp_path):
    """The variables of a new virtual environment that has the wheel and its `mcp` extra."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "tests"))
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    (wheel,) = tmp_path.glob("*.whl")
    (site,) = venv.glob("lib/*/site-packages")
    (built,) = metadata.distributions(path=[str(wheel)])
    for name in required_by(built, ["mcp"], set()):
        link(metadata.distribution(name), site)
    install = ["install", "--no-index", "-c", ROOT / "constraints.txt", f"{wheel}[mcp]"]
    subprocess.run([*pip, "--python", venv, *install], check=True, env=variables, cwd=tmp_path)
    assert not (site / "torch").exists()
    own = {k: v for k, v in variables.items() if not k.startswith("PREFECT_API")}
    return own | {"PATH": f"{venv / 'bin'}:{own['PATH']}", "PREFECT_HOME": str(tmp_path / "home")}


def knows_the_answers(file):
    """A stand-in for a model: it gives each generated question's known answer."""

    @cache
    def answers():
        rows = map(json.loads, file.read_text().splitlines())
        return {row["question"]: row["answer"] for row in rows}

    def respond(call):
        answer = next((a for text, a in answers().items() if text in call.text), "unknown")
        return f"<answer>{'; '.join(answer) if isinstance(answer, list) else answer}</answer>"

    return respond


def test_the_tutorial_goes_from_a_graph_file_to_a_served_context(environment, provider, tmp_path):
    folder, shipped = tmp_path / "app", tmp_path / "shipped"
    folder.mkdir()
    shutil.copy(ROOT / "examples/own/services.csv", folder)
    provider.responder = knows_the_answers(folder / "app-questions.jsonl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    manual = (ROOT / "docs/tutorial.md").read_text().replace("8100", str(port))
    manual = manual.replace("http://127.0.0.1:8000", provider.url)
    install, *blocks = re.findall(r"```(sh|python)\n(.*?)```", manual, re.S)
    assert install == ("sh", 'pip install ".[mcp]"\n')

    def run(language, code, cwd=folder):
        command = ["bash", "-ec", code] if language == "sh" else ["python", "-c", code]
        ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    untrained, estimate, verdict, trained, in_python = (run(*block) for block in blocks[:-1])
    assert "Calls to buy" in estimate and "generated" in verdict
    for context in (untrained, trained):
        assert all(name in context for name in ("Ledger", "Accounts", "Partners"))
    assert len(trained) < len(untrained) / 3
    assert "Security" in in_python

    shutil.copytree(folder / "store", shipped / "store")
    for name in ("services.csv", "app.toml", "app-questions.jsonl"):
        shutil.copy(folder / name, shipped)
    shutil.rmtree(folder)
    calls = len(provider.calls)
    served = json.loads(run(*blocks[-1], cwd=shipped))
    assert served["text"] == in_python.rstrip("\n") and served["about"] == ["Ledger"]

    async def over_stdio():
        arguments = ["mcp", "services.csv", "--experiment", "app.toml"]
        server = StdioServerParameters(
            command="dynamictrf", args=arguments, env=environment, cwd=shipped
        )
        async with Client(server) as client:
            return await client.call_tool("context", {"question": "Who owns Ledger?"})

    assert served["text"] in asyncio.run(over_stdio()).content[0].text
    assert len(provider.calls) == calls
