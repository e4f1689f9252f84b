import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from dynamictrf.gita.plan import plan_finetune
from dynamictrf.gita.settings import Finetune, settings_from
from dynamictrf.gita.training import train
from dynamictrf.readers.question_files import write_questions
from tests.support.gitqa import few_questions

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_build_finetune_evaluate_and_deploy(cli, prefect, tiny, tmp_path, monkeypatch):
    from prefect.client.orchestration import get_client

    from dynamictrf.tasks.gitqa import train_adapter

    monkeypatch.chdir(tmp_path)
    questions = few_questions(8)
    write_questions(questions, Path("q.jsonl"))
    easy = sum(question.difficulty == "easy" for question in questions)
    built = cli("gitqa", "build", "q.jsonl", "--out", "data", "--difficulty", "easy")
    assert f"data holds {easy} samples" in built.err

    options = ["data", "--out", "tuned", "--model", tiny("smolvlm"), "--steps", 1]
    tuned = cli("gitqa", "finetune", *options, "--modality", "vision")
    Path("tuned.toml").write_text(tuned.err[tuned.err.index("[model]") :] + "max_tokens = 2")
    scored = cli("gitqa", "evaluate", "data", "tuned.toml", "--out", "scores.csv")
    assert scored.status == 0
    assert "by difficulty" in scored.out
    assert set(pd.read_csv("scores.csv")["modality"]) == {"vision"}

    assert "gitqa-finetune/tuned" in cli("gitqa", "finetune", *options, "--deploy").err
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name("gitqa-finetune/tuned")
    assert deployment.work_pool_name == "dynamictrf-gpu"
    assert deployment.parameters["settings"]["data"] == str(tmp_path.resolve() / "data")
    assert "gpu" in train_adapter.tags


def test_evaluate_reads_a_key_from_its_block(cli, prefect, provider, dataset, tmp_path):
    from prefect.blocks.system import Secret

    file = tmp_path / "m.toml"
    model = provider.settings(api_key_block="gitqa-key")
    file.write_text("[model]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in model.items()))
    command = ["gitqa", "evaluate", dataset.folder, file, "--modality", "text", "--per-task", 1]

    assert "no Secret block named 'gitqa-key'" in cli(*command).err
    Secret(value="sk-from-a-block").save("gitqa-key")
    assert cli(*command).status == 0
    assert {call.key for call in provider.calls} == {"sk-from-a-block"}


@pytest.mark.slow
def test_two_processes_under_accelerate_launch_train_the_adapter_that_one_does(
    dataset, tiny, tmp_path
):
    file = tmp_path / "settings.toml"
    file.write_text(
        f"model = '{tiny('smolvlm')}'\nsteps = 3\nbatch_size = 5\npass_tokens = 150\n"
        "lora_dropout = 0\nlearning_rate = 0.01\nprojector_learning_rate = 0.01"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without MPI, --multi_gpu is the only way to have accelerate start several processes.
    launch = "-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port"
    command = f"{launch} {port} -m dynamictrf gitqa finetune".split()
    launched = subprocess.run(
        [sys.executable, *command, dataset.folder, "--out", tmp_path / "two", "--settings", file],
        env=os.environ | {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert launched.returncode == 0, launched.stderr
    assert "on 2 processes" in launched.stderr

    train(plan_finetune(settings_from(Finetune, file, data=dataset.folder, out=tmp_path / "one")))
    one, two = (load_file(tmp_path / out / "adapter_model.safetensors") for out in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=0, atol=1e-3)
    assert all(value.abs().max() > 0.01 for value in two.values())


def test_the_papers_settings_load_and_flags_win_over_them(tmp_path):
    file = EXAMPLES / "gita-paper.toml"
    settings = settings_from(Finetune, file, data=tmp_path, out=tmp_path, modality="text")
    assert (settings.batch_size, settings.lora_rank, settings.modality) == (128, 128, "text")


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("build absent.jsonl --out new", "absent.jsonl"),
        ("build q.jsonl --out .", "something other than a GITQA dataset"),
        ("build q.jsonl --out new --subset layouts", "'layouts'"),
        ("build q.jsonl --out new --difficulty eazy", "Did you mean 'easy'?"),
        ("finetune . --out new", "not a GITQA dataset"),
        ("finetune . --out new --modality image", "'image'"),
        ("finetune . --out new --settings typo.toml", "Did you mean 'learning_rate'?"),
        ("finetune . --out new --settings q.jsonl", "not valid TOML"),
        ("evaluate . absent.toml", "absent.toml"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(
    cli, prefect, tmp_path, monkeypatch, command, says
):
    monkeypatch.chdir(tmp_path)
    write_questions(few_questions(), Path("q.jsonl"))
    Path("typo.toml").write_text("learning-rate = 1")
    ran = cli("gitqa", *command.split())
    assert (ran.status, says in ran.err, Path("new").exists()) == (2, True, False), ran.err


@pytest.mark.parametrize("max_calls", [0, 1])
def test_an_evaluation_that_stops_scores_what_it_has(
    cli, prefect, provider, dataset, tmp_path, max_calls
):
    model = provider.settings(max_calls=max_calls)
    file = tmp_path / "capped.toml"
    file.write_text("[model]\n" + "\n".join(f"{key} = {value!r}" for key, value in model.items()))
    ran = cli("gitqa", "evaluate", dataset.folder, file)
    assert ran.status == 3
    assert (
        f"\n{max_calls} of {3 * len(dataset.samples(split='test'))} samples are scored" in ran.err
    )
    assert ("by modality" in ran.out) == bool(max_calls)
