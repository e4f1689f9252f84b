"""Each kind of file in a finished store is damaged in turn, and every command then runs on it.

The files are found by walking the store, so a new kind is tried as soon as a run writes it.
"""

import json
import os
import random
import re
import shutil
import zlib
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from prefect import Task

from dynamictrf.engine.loop import block_on
from dynamictrf.engine.workspace import finish_scheduled_probe, start_scheduled_run
from dynamictrf.flows.alerts import AlertSender
from dynamictrf.settings import load_experiment
from dynamictrf.storage.folder import Folder
from tests.support.provider import Answer
from tests.support.study import PRICES, Study

SEED = os.environ.get("DYNAMICTRF_DAMAGE_SEED", "0")
PLUG_IN = """
from dynamictrf import problem
PROBLEMS = {"dense": problem("Is it dense?", solve=lambda graph: graph.size() > len(graph))}
"""
VARYING = re.compile(r"[^/]*[0-9a-f]{8}[^/.]*|(?<=pictures/)..|(?<=tables/).+|(?<=history/).+")
FLOWS = ("probe", "train", "evaluate")


def cut(data, rng):
    return data[: rng.randrange(1, len(data) - 1)]


def cut_at_a_line(data, rng):
    ends = [found.end() for found in re.finditer(b"\n", data[:-1])]
    return data[: rng.choice(ends)] if ends else cut(data, rng)


DAMAGES = {
    "cut": cut,
    "cut at a line's end": cut_at_a_line,
    "emptied": lambda data, rng: b"",
    "deleted": lambda data, rng: None,
    "other JSON": lambda data, rng: rng.choice([b"[1]", b'"text"', b"7", b"{}", b'{"a": 1}']),
}


@pytest.fixture
def without_prefect(monkeypatch):
    """The flows' own bodies, with their tasks as plain calls and nothing shown in a UI."""

    def run_flow(name, file, *arguments):
        flow = getattr(import_module(f"dynamictrf.flows.{name}"), name)
        flow.fn(load_experiment(file), *arguments)

    def send(client, purchase):
        block_on(client.buy(purchase, client.workers(4)))

    monkeypatch.setattr("dynamictrf.cli.stages._run_flow", run_flow)
    monkeypatch.setattr("dynamictrf.flows.buying._run", send)
    monkeypatch.setattr(Task, "__call__", lambda task, *arguments: task.fn(*arguments))
    monkeypatch.setattr(AlertSender, "block", None)
    for name in ("show_table", "show_markdown", "show_text"):
        monkeypatch.setattr(f"dynamictrf.tasks.stages.{name}", lambda *_: None)
    monkeypatch.setattr("dynamictrf.storage.replies._UNSAVED_PARTS", 1)


def generated(study, run):
    """The whole grid with a picture and a plug-in, on a schedule, in its second version."""
    (study.file.parent / "mine.py").write_text(PLUG_IN)
    study.set(plugins=["mine.py"], alerts={"block": "hook"}, probe={"trfs": ["set", "circo"]})
    study.set(schedule={"cron": "0 3 * * 1", "mode": "refresh"}, router={"alpha": 1})
    study.questions(tasks=["cycle", "dense"], nodes=[4, 6])
    ws = study.ws
    start_scheduled_run(study.experiment, ws.records, ws.spent(), "first", datetime.now(UTC))
    run("probe", "train")
    finish_scheduled_probe(ws.records)
    study.set(router={"alpha": 0.5})
    run("train", "evaluate")


def own(study, run):
    """An adaptive plan over the user's own questions."""
    folder = study.file.parent
    rows = "".join(f"Service {n},owned by,Team {n % 3}\n" for n in range(40))
    (folder / "map.csv").write_text(f"head,relation,tail\n{rows}")
    rows = "".join(f"Does Team 0 own Service {n}?,{'no' if n % 3 else 'yes'}\n" for n in range(40))
    (folder / "q.csv").write_text(f"question,answer\n{rows}")
    study.settings["probe"] = {"trfs": ["set", "list"], "k": 1, "plan": "adaptive", "calls": 24}
    study.questions(file="q.csv", graph="map.csv").set(router={"kind": "outcome"})
    run(*FLOWS)


def reply(call):
    lot = zlib.crc32(call.text.encode())
    return Answer(f"<answer>{'yes' if lot % 2 else 'no'}</answer>", 5 + lot % 7)


@dataclass
class Outcome:
    status: int
    result: object
    said: str
    calls: int


class Finished:
    """A store after a whole run. Each command gets it back as it was, with one file changed."""

    def __init__(self, study, cli, build):
        self.cli, self.provider, self.folder = cli, study.provider, study.file.parent
        self.provider.responder = reply
        study.set(model=PRICES | {"budget_usd": 5}, probe={"k": 1})

        def run(*commands):
            for command in commands:
                ran = cli(command, study.file)
                assert ran.status == 0, ran.err

        build(study, run)
        (self.folder / "roads.csv").write_text("from,to\nMill,Depot\nDepot,Harbour\n")
        ask = ["ask", self.folder / "roads.csv", "Is there a cycle?", "--json", "--experiment"]
        assert cli(*ask, study.file).status == 0
        twin = self.folder / "twin.toml"
        twin.write_text(f'name = "acme"\nstore = "twin"\n{study.file.read_text()}')
        shutil.copytree(self.folder / "store", self.folder / "twin")
        greedy = self._with_one_call_left(study)
        self.commands = {
            **{name: [name, study.file, "--json"] for name in ("status", "estimate")},
            "versions": ["versions", study.file],
            "history": ["versions", study.file, "--history", "--json"],
            **{
                f"export {table}": ["export", study.file, table, self.folder / "out.jsonl"]
                for table in ("questions", "replies", "preferences", "results")
            },
            "compare": ["compare", study.file, twin, "--json"],
            "ask": [*ask, study.file],
            **{name: [name, study.file] for name in FLOWS},
            "probe past the cap": ["probe", greedy],
        }
        run("probe")
        self.root, self.records = self.folder / "store", Path(study.ws.records.path)
        self.files = self._read()
        self.written = {path: path.stat().st_mtime_ns for path in self.files}

    def _with_one_call_left(self, study):
        greedy = Study(self.provider, self.folder, "greedy")
        greedy.settings = study.settings
        greedy.set(name="acme", model={"max_calls": len(self.provider.billed) + 1})
        last = study.settings["probe"]["trfs"][-1:]
        return greedy.set(probe={"trfs": last, "k": 2, "plan": "full", "calls": None}).file

    def _read(self):
        return {path: path.read_bytes() for path in sorted(self.root.rglob("*")) if path.is_file()}

    def run(self, name, changed=None):
        wanted, found = self.files | (changed or {}), self._read()
        for path in wanted.keys() | found.keys():
            if (data := wanted.get(path)) is None:
                path.unlink(missing_ok=True)
            elif data != found.get(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        self.provider.reset()
        ran = self.cli(*self.commands[name])
        result = None if ran.status else self._result(name, ran.out)
        return Outcome(ran.status, result, ran.err, len(self.provider.billed))

    def _result(self, name, out):
        if name.startswith("export"):
            return (self.folder / "out.jsonl").read_text()
        if name == "probe":
            return pd.read_parquet(self.records / "preferences.parquet").to_json()
        if name == "train":
            return json.loads((self.records / "current.json").read_text())["version"]
        if name == "status":  # Only its own file knows of a run, and dollars add in any order.
            return json.loads(out, parse_float=lambda x: round(float(x), 10)) | {"last_run": None}
        return out

    def unmissable(self):
        """Nothing shows that these were ever there: the history, and the plan's last round."""
        rounds = [path for path in self.files if "plans" in path.parts]
        return {*(path for path in self.files if "history" in path.parts), *rounds[-1:]}

    def kinds(self, rng):
        """One file for each name, digests aside. Each set of questions is a kind of its own."""
        kinds = {}
        for path in self.files:
            name = path.relative_to(self.root).as_posix()
            if "/questions/" not in name:
                name = VARYING.sub("*", name)
            kinds.setdefault(name, []).append(path)
        # Names are random, so only the order of writing lets the seed pick the same file again.
        return {k: rng.choice(sorted(paths, key=self.written.get)) for k, paths in kinds.items()}


@contextmanager
def watching():
    """The files that are opened, or whose size or presence is looked at."""
    seen, files, open_, exists = set(), Folder.files, Folder.open, Folder.exists

    def note(folder, *names):
        seen.update(Path(folder.path, name) for name in names)

    def listed(folder, **how):
        note(folder, *(found := files(folder, **how)))
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "files", listed)
        patch.setattr(Folder, "open", lambda *file: note(*file) or open_(*file))
        patch.setattr(Folder, "exists", lambda *file: note(*file) or exists(*file))
        yield seen


def fault(store, path, damage, command, clean, rng):
    """What is wrong with the command's answer to this damage, if anything is."""
    try:
        found = store.run(command, {path: DAMAGES[damage](store.files[path], rng)})
    except Exception as error:
        return f"raises {error!r}"
    if command == "probe past the cap" and found.calls > 1:
        return f"passes the cap by {found.calls - 1} calls"
    if found.calls > clean.calls and "replies" not in path.parts:
        return f"buys {found.calls} calls"
    if (found.status, found.result) == (clean.status, clean.result):
        return None
    if damage == "deleted" and path in store.unmissable():
        return found.said if found.status else None
    named = path.parent if "routers" in path.parts else path.name
    return None if str(named) in found.said else f"ends otherwise ({found.status}): {found.said}"


# Each turn gives each kind another damage. Five try every pair, and take a minute or two each.
TURNS = range(int(os.environ.get("DAMAGE_TURNS", 1)))
EXPECTED = "plugins.json index/ copies/ evaluations/ served.json runs/ pictures/"


@pytest.mark.usefixtures("without_prefect", "brief_reports")
@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize(
    ("build", "commands", "only", "expected"),
    [
        (generated, "(?!evaluate)", "", EXPECTED),
        # It writes a whole report for each damaged file.
        pytest.param(generated, "evaluate", "", EXPECTED, marks=pytest.mark.slow),
        pytest.param(
            own,
            "",
            "plans/|questions/|replies/.*parquet|ledger/",
            "plans/ questions/",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["generated", "generated-evaluate", "own"],
)
def test_every_command_recovers_or_names_the_file(
    study, cli, build, commands, only, expected, turn
):
    store, rng = Finished(study, cli, build), random.Random(SEED)
    kinds = {kind: path for kind, path in store.kinds(rng).items() if re.search(only, kind)}
    assert all(any(name in kind for kind in kinds) for name in expected.split())
    damages = {kind: rng.randrange(len(DAMAGES)) + turn for kind in kinds}
    faults = []
    for command in filter(re.compile(commands).match, store.commands):
        with watching() as seen:
            clean = store.run(command)
        assert (clean.status, clean.calls) == ((3, 1) if "cap" in command else (0, 0)), clean.said
        for kind, path in kinds.items():
            damage = list(DAMAGES)[damages[kind] % len(DAMAGES)]
            # A file that a command never looks at cannot change what it does.
            if path in seen and (wrong := fault(store, path, damage, command, clean, rng)):
                faults.append(f"{kind}, {damage}: {command} {wrong}")
    assert not faults, "\n".join(faults)
