import asyncio
import json
import random
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from dynamictrf import UserError, ask, load_experiment
from dynamictrf.engine.client import buy_directly
from dynamictrf.engine.workspace import Workspace, start_scheduled_run
from dynamictrf.stages import training, versions
from dynamictrf.stages.evaluating import Calls
from dynamictrf.stages.evaluations import results_by_version
from dynamictrf.stages.probing import probe_outcomes, probe_requests, training_outcomes
from dynamictrf.stages.results import results_table
from dynamictrf.stages.versions import kept_folder
from tests.evaluation.conftest import AMPLE
from tests.support.planted import tiny_encoder
from tests.support.study import PRICES

pytestmark = pytest.mark.usefixtures("brief_reports")

DAMAGES = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": Path.unlink,
}


def train(ws):
    usable = training_outcomes(ws)
    return training.publish(ws, probe_outcomes(ws), usable, training.train(ws, usable))


def why(file):
    route = ask(nx.path_graph(4), "Is there a cycle?", file, dry_run=True)
    print(*route.notes, file=sys.stderr)  # as the command does
    return route.why


@pytest.fixture
def file(lab):
    return lab.folder / "acme.toml"


def test_another_models_router_and_results_are_not_used(lab, cli, file, tmp_path, capsys):
    lab.evaluate(lab.trained())
    lab.provider.reset()
    ws, change = lab.open(model={"name": "next"}), 'name was "acme" and is "next"'

    assert "no trained router" in why(file) and change in capsys.readouterr().err
    with pytest.raises(UserError, match=change):
        lab.buy(ws)
    exported = cli("export", file, "results", tmp_path / "out.csv")
    assert (exported.status, change in exported.err) == (2, True)
    assert change in cli("status", file).out and change in cli("versions", file).err
    assert lab.provider.calls == []

    lab.strengths = set()  # The new router scores no better than the old one.
    ws = lab.trained(model={"name": "next"})
    assert "another model" in versions.current_manifest(ws)["decision"]
    with pytest.raises(UserError, match=change):
        results_table(ws)
    lab.evaluate(ws)
    assert "version 2" in why(file) and len(results_table(ws))


@pytest.mark.parametrize("setting", [{"temperature": 0.3}, {"revision": "2027-01-04"}])
def test_other_sampling_or_a_revision_by_hand_is_said(lab, file, capsys, setting):
    lab.evaluate(lab.trained())
    ws, said = lab.open(model=setting), f"{next(iter(setting))} was"
    assert "version 1" in why(file) and said in capsys.readouterr().err
    assert len(results_table(ws)) and said in capsys.readouterr().err
    assert said in " ".join(lab.evaluate(ws).verdict.warnings)


def test_a_scheduled_refresh_is_no_new_model(lab, file):
    ws = lab.trained(model={"revision": "mine"})
    file.write_text(file.read_text() + 'schedule = {cron = "0 3 * * *", mode = "refresh"}\n')
    due = datetime(2027, 1, 4, tzinfo=UTC)
    start_scheduled_run(load_experiment(file), ws.records, ws.spent(), "monday", due)
    ws = Workspace(load_experiment(file))
    assert ws.experiment.model.revision == "mine 2027-01-04"
    assert versions.stale_warning(ws, versions.current_manifest(ws)) is None


def test_a_version_of_the_first_release_knows_its_model_too(tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "storage/format-1", tmp_path, dirs_exist_ok=True)
    file = tmp_path / "kept.toml"
    assert "version 1" in why(file) and "was trained for" not in capsys.readouterr().err
    file.write_text(file.read_text().replace("loopback-vlm", "next"))
    assert "no trained router" in why(file) and "another model" in capsys.readouterr().err


@pytest.mark.parametrize("probe", [{"k": 2}, {"trfs": ["set", "list", "matrix", "dot"]}])
def test_training_waits_for_the_probe_that_the_file_asks_for(lab, probe):
    lab.trained()
    ws = lab.open(probe=probe)
    with pytest.raises(UserError, match=r"(?s)none can be labelled.*dynamictrf probe"):
        train(ws)
    assert versions.version_numbers(ws) == [1]


def test_an_unchanged_training_publishes_nothing(lab):
    ws = lab.trained()
    assert training.describe(train(ws)) == [
        "Nothing has changed since version 1. It stays current."
    ]
    assert (versions.version_numbers(ws), len(versions.history(ws))) == ([1], 1)


@pytest.mark.parametrize("damage", DAMAGES)
def test_derived_files_are_made_again_with_no_call(lab, file, damage):
    ws = lab.trained()
    lab.evaluate(ws)
    lab.provider.reset()
    results, route, records = results_table(ws), why(file), ws.records.local
    for pattern in ("routers/*/*/*", "versions/*/*.parquet", "graded/*"):
        for path in records.glob(pattern):
            DAMAGES[damage](path)
    DAMAGES[damage](random.Random(damage).choice(sorted(records.glob("report/*.*"))))
    assert why(file) == route
    pd.testing.assert_frame_equal(results_table(ws), results)

    for pattern in ("routers/*/training.json", "routers/*/outcome/*", "versions/*/*.parquet"):
        [path] = records.glob(pattern)
        whole = path.read_bytes()
        DAMAGES[damage](path)
        assert train(ws)["version"] == 1
        assert path.read_bytes() == whole
    assert lab.provider.calls == []


def test_an_older_versions_router_is_made_again_from_its_own_settings(lab, cli, file):
    first = lab.trained()
    ws = lab.trained(router={"alpha": 1.0}, probe={"k": 2})
    assert cli("versions", file, "--pin", 1).status == 0
    path = versions.router_folder(ws, versions.read_manifest(first, 1), "outcome").local
    whole = (path / "router.json").read_bytes()
    (path / "router.json").write_bytes(whole[:99])
    assert "version 1" in why(file) and (path / "router.json").read_bytes() == whole


def test_a_router_that_cannot_be_made_again_is_replaced_by_training(lab, file):
    ws = lab.open(probe={"k": 2})
    asyncio.run(buy_directly(ws, probe_requests(ws)[:45]))
    folder = versions.router_folder(ws, train(ws), "outcome")
    asyncio.run(buy_directly(ws, probe_requests(ws)))
    folder.write("router.json", b"{")
    with pytest.raises(UserError, match=f"(?s){folder}.*dynamictrf train"):
        why(file)
    assert "version 1 is damaged" in train(ws)["decision"] and "version 2" in why(file)


@pytest.mark.parametrize("damage", DAMAGES)
def test_records_that_cannot_be_derived_are_named_with_a_way_out(lab, cli, file, damage):
    ws = lab.trained()
    for name in ("current.json", "versions/0001/manifest.json"):
        DAMAGES[damage](ws.records.local / name)
        for command in ("status", "versions"):
            ran = cli(command, file)
            assert (ran.status, name in ran.err, "--use" in ran.err) == (2, True, True)
        for use in (lambda: why(file), lambda: Calls(ws).routes):
            with pytest.raises(UserError, match=name):
                use()
        if name == "current.json":
            assert cli("versions", file, "--use", 1).status == 0
    assert train(ws)["promoted"] and "version 2" in why(file)


def test_stray_files_are_ignored(lab, cli, file):
    ws = lab.trained()
    lab.evaluate(ws)
    records = ws.records.local
    shutil.copytree(records / "versions/0001", records / "versions/0001 copy")
    for top in ("versions", "routers", "report", "evaluations", "history", "graded"):
        for folder in [records / top, *filter(Path.is_dir, (records / top).rglob("*"))]:
            for name in ("Thumbs.db", ".DS_Store"):
                (folder / name).write_bytes(b"\xd0\xcf\x11")
    assert train(ws)["unchanged"] and "version 1" in why(file) and len(results_table(ws))
    listed = cli("versions", file), cli("versions", file, "--history")
    assert [(ran.status, ran.err) for ran in listed] == [(0, "")] * 2


def test_a_pin_holds_through_rebuilds_and_each_change_is_recorded(lab, cli, file):
    lab.trained()
    assert "pinned" in cli("versions", file, "--pin", 1, "--reason", "Audit\x1b[2J").out
    ws = lab.trained(router={"alpha": 1.0})
    assert (versions.version_numbers(ws), versions.current_number(ws)) == ([1, 2], 1)
    assert "--unpin" in cli("versions", file, "--use", 2).err
    assert cli("versions", file, "--pin", 2, "--unpin").status == 2
    assert json.loads(cli("versions", file, "--json").out)[0]["pinned"]

    assert cli("versions", file, "--unpin").status == 0 and versions.current_number(ws) == 1
    lab.evaluate(ws)
    assert versions.current_number(ws) == 2
    changes = json.loads(cli("versions", file, "--history", "--json").out)
    assert [(c["action"], c["version"]) for c in changes] == [
        ("publish", 1),
        ("pin", 1),
        ("unpin", 1),
        ("publish", 2),
    ]
    assert all(datetime.fromisoformat(change["at"]) <= datetime.now(UTC) for change in changes)
    assert r"version 1  Audit\x1b[2J" in cli("versions", file, "--history").out


def test_each_version_keeps_its_evaluation(lab, cli, file):
    lab.evaluate(lab.trained(model=PRICES, probe=AMPLE))
    lab.strengths = set()
    ws = lab.trained(model=PRICES | {"name": "next"})
    lab.evaluate(ws)

    rows = results_by_version(ws)
    assert rows[["version", "model_name", "accuracy", "tokens"]].to_numpy().tolist() == [
        [1, "acme", 1.0, 4.0],
        [2, "next", 1.0, 100.0],
    ]
    assert 4 * 10e-6 < rows["usd_per_answer"][0] < rows["usd_per_answer"][1] > 100 * 10e-6
    first, second = (kept_folder(ws, number).read("report.html") for number in (1, 2))
    assert first != second == ws.records.read("report/report.html")
    assert "evaluations/0002/report.html" in cli("versions", file).out


def test_a_damaged_encoder_is_named_and_training_repairs_it(lab, file, tmp_path):
    pytest.importorskip("torch")
    router = {"kind": "encoder", "encoder": tiny_encoder(tmp_path / "tiny"), "epochs": 1}
    ws = lab.trained(router=router)
    [lost] = ws.records.local.glob("routers/*/encoder/*/tokenizer_config.json")
    lost.unlink()
    with pytest.raises(UserError, match=r"(?s)encoder is missing or damaged.*dynamictrf train"):
        why(file)
    assert train(ws)["unchanged"] and "version 1" in why(file)
