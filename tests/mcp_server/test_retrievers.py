"""The examples for LangChain and LlamaIndex, run against the real packages."""

import runpy
import sys
from pathlib import Path

import pytest

import dynamictrf

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize("example", ["langchain_retriever.py", "llamaindex_retriever.py"])
def test_a_retriever_returns_the_context_or_nothing(films, example, monkeypatch, capsys):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")

    def retrieved(question):
        monkeypatch.setattr(sys, "argv", [example, str(films), question])
        runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out.strip()

    found = dynamictrf.context(films, "Who directed Alien?", max_tokens=500)
    assert retrieved("Who directed Alien?") == found.text and "Ridley Scott" in found.text
    assert retrieved("Xyzzy?") == ""
