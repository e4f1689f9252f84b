"""No command writes over one of its own inputs, or into a store."""

import json
import os
from pathlib import Path

import pytest

RING = "from,to\n" + "".join(f"n{n},n{(n + step) % 30}\n" for n in range(30) for step in (1, 2))


@pytest.fixture
def folder(study, tmp_path, monkeypatch):
    """An experiment with own questions, and a file of each kind that a command can read."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Is n{n} next to n0?,no,a comment\n" for n in range(5, 15))
    row = {"question": "Is n1 next to n0?", "answer": "yes", "graph": "row.csv"}
    files = dict.fromkeys(["kg.csv", "row.csv", "ring.txt", "ring.jsonl"], RING) | {
        "q.csv": f"question,answer,comment\n{rows}",
        "held.jsonl": json.dumps(row),
        "labels.jsonl": "node,class\n" + "".join(f"n{n},{n % 2}\n" for n in range(30)),
        "plugin.txt": 'TEXTS = {"mine": str}',
    }
    for name, text in files.items():
        Path(name).write_text(text)
    study.set(probe=None, evaluation={"questions": {"file": "held.jsonl"}})
    study.set(probe={"questions": {"file": "q.csv", "graph": "kg.csv"}, "trfs": ["triples"]})
    return tmp_path


def refused(cli, folder, command):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before, ran = contents(), cli(*command.split())
    assert ran.status == 2 and "would overwrite" in ran.err, ran.err
    assert before.items() <= contents().items()


@pytest.mark.parametrize(
    "command",
    [
        "export acme.toml questions q.csv",
        "export acme.toml replies kg.csv",
        "export acme.toml preferences held.jsonl",
        "export acme.toml results row.csv",
        "draw ring.txt --trf list -o ring.txt",
        "draw kg.csv --plugin plugin.txt --trf mine -o plugin.txt",
        "questions random --sample-from ring.jsonl -o ring.jsonl",
        "questions links ring.jsonl -o ring.jsonl",
        "questions classes kg.csv --labels labels.jsonl -o labels.jsonl",
        "ask kg.csv --questions q.csv --experiment acme.toml -o held.jsonl",
        "ask kg.csv --questions q.csv --experiment acme.toml -o acme.toml",
        "ask kg.csv --questions q.csv --labels labels.jsonl --dry-run -o labels.jsonl",
        "gitqa evaluate data acme.toml -o q.csv",
    ],
)
def test_an_input_is_refused_as_the_output(cli, folder, provider, command):
    refused(cli, folder, command)
    assert provider.calls == []


def test_so_is_any_other_spelling_of_it(cli, folder):
    Path("soft.csv").symlink_to("q.csv")
    os.link("q.csv", "hard.csv")
    Path("here").symlink_to(".")
    for name in ("soft.csv", "hard.csv", "here/q.csv", "new/../q.csv", folder / "q.csv"):
        refused(cli, folder, f"export acme.toml questions {name}")


def test_so_is_a_file_that_the_command_finds_by_itself(cli, folder):
    Path("data").mkdir()
    Path("data/gitqa.json").write_text("{}")
    os.link("data/gitqa.json", "scores.csv")
    refused(cli, folder, "gitqa evaluate data acme.toml -o scores.csv")


def test_so_is_an_input_that_a_folder_of_outputs_would_replace(cli, folder):
    Path("data").mkdir()
    Path("data/gitqa.json").write_text('{"format": 1, "subset": "base", "complete": true}')
    Path("data/questions.jsonl").write_text('{"task":"cycle","nodes":3,"edges":[]}')
    refused(cli, folder, "gitqa build data/questions.jsonl -o data")


def test_an_earlier_output_is_replaced_also_by_way_of_a_child_process(cli, folder):
    Path("kg.png").write_text("earlier")
    assert cli("draw", "kg.csv", "--trf", "circo", "-o", "kg.png").status == 0
    assert Path("kg.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_is_written_among_a_stores_files(cli, folder, study):
    study.buy()
    part = next(Path("store/replies").rglob("*.parquet"))
    Path("link.parquet").symlink_to(part)
    inside = [entry / "new.csv" for entry in Path("store").iterdir() if entry.is_dir()]
    for name in (part, "link.parquet", *inside):
        refused(cli, folder, f"export acme.toml replies {name}")
    refused(cli, folder, "fit q.csv -o store/experiments/acme/routers/mine")
    for _ in range(2):  # An earlier export is no input, and may lie beside the store's files.
        assert cli("export", "acme.toml", "replies", "store/replies.csv").status == 0


def test_init_keeps_a_file_that_is_named_through_a_missing_folder(cli, folder):
    before = Path("q.csv").read_text()
    assert "exists already" in cli("init", "new/../q.csv").err
    assert Path("q.csv").read_text() == before
