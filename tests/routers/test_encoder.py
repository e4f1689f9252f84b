import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from dynamictrf.errors import UserError
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs
from dynamictrf.routers.base import choose, load_router
from dynamictrf.routers.encoder import training as encoder_training
from dynamictrf.routers.encoder.network import encoder_text, load_encoder
from dynamictrf.routers.encoder.training import CHECKPOINT_FILE
from dynamictrf.routers.training import check_router, train_routers
from dynamictrf.routers.validation import split
from dynamictrf.settings.router import RouterSettings
from tests.support import planted

NEW = planted.questions(100, seed=1)
SMALL = planted.outcomes(planted.questions(30), planted.crossed)
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return planted.tiny_encoder(tmp_path_factory.mktemp("bert"))


def train(encoder, outcomes=SMALL, checkpoints=None, **changes):
    options = {"kind": "encoder", "max_length": 16, "epochs": 3, "learning_rate": 5e-3} | changes
    settings = RouterSettings(encoder=encoder, **options)
    return train_routers(outcomes, settings, checkpoints=checkpoints)


def staggered(question):
    """Pictures win up to a size that differs by task."""
    pictures = question.nodes <= (8 if question.task == "cycle" else 16)
    return {"picture": (0.95 if pictures else 0.1, 10), "text": (0.1 if pictures else 0.95, 10)}


def assert_learns_task_and_size(encoder, per_task, **changes):
    """By the task alone or the size alone, no rule gets more than about 74% right; by both, 95%."""
    outcomes = planted.outcomes(planted.questions(per_task), staggered)
    trained = train(encoder, outcomes, **changes)
    seen = {question.graph_id for question in outcomes.questions.values()}
    unseen = [question for question in NEW if question.graph_id not in seen]
    assert trained.chosen == "encoder"
    assert planted.true_gre(trained.routers["lookup"], unseen, staggered) < 80
    assert planted.true_gre(trained.routers["encoder"], unseen, staggered) > 85


def test_it_learns_a_preference_that_depends_on_task_and_size(tiny):
    assert_learns_task_and_size(tiny, 800, epochs=6, batch_size=32)


@pytest.mark.slow
def test_a_pretrained_encoder_learns_it_too():
    assert_learns_task_and_size(MINI_LM, 250, epochs=4, learning_rate=1e-4)


def test_the_input_starts_with_the_task_the_question_and_the_size():
    question = Question(
        "max_flow",
        SmallGraph(4, ((0, 1, 3), (1, 3, 2), (0, 2, 9))),
        TaskInputs(source=0, target=3),
        KnownAnswer.of("2"),
    )
    assert (
        encoder_text(question, 2) == "max flow. source 0, target 3. 4 nodes, 3 edges. 0-1:3 1-3:2"
    )


def test_the_input_of_an_own_question_has_its_text_and_not_its_answer():
    shown = SmallGraph(2, ((0, 1),), names=("otter", "trout"), relations=("eats",))
    question = Question("diet", shown, "What does the otter eat", KnownAnswer(("fish",)))
    text = "diet. 2 nodes, 1 edges. What does the otter eat. otter eats trout"
    assert encoder_text(question, 2) == text


def test_deberta_trains_from_float16_and_is_saved_without_pickle(tmp_path, capfd):
    encoder = planted.tiny_encoder(tmp_path / "start", "deberta")
    capfd.readouterr()
    trained = train(encoder, max_length=512)
    router = trained.routers["encoder"]
    router.save(tmp_path / "router")
    loaded = load_router(tmp_path / "router")
    assert {line.split()[0] for line in capfd.readouterr().err.splitlines()} == {"Training"}
    assert "[UNK]" not in loaded.tokenizer.tokenize("cycle. 12 nodes")
    assert type(loaded.network).__name__ == "DebertaV2ForSequenceClassification"
    assert loaded.network.dtype == torch.float32
    assert np.isfinite(router.scores(NEW)).all(axis=None)
    pd.testing.assert_frame_equal(loaded.scores(NEW), router.scores(NEW))
    saved = {file.suffix for file in (tmp_path / "router").rglob("*") if file.is_file()}
    assert saved == {".json", ".safetensors"}
    assert "too few to trust" in trained.notes[0]


def test_one_label_on_each_side_is_enough_to_train(tiny):
    sure = planted.outcomes([*SMALL.questions.values()], lambda q: {"a": (1, 4), "b": (0, 4)})
    ids = [next(iter(side.questions)) for side in split(sure, 0.2)]
    assert train(tiny, sure.subset(ids)).chosen == "encoder"


def test_it_keeps_the_floor_on_seen_and_unseen_tasks_and_only_its_own_alpha(tiny):
    outcomes = planted.outcomes(planted.questions(30), planted.trade_off, k=4)
    router = train(tiny, outcomes, min_accuracy=0.65, alpha=0.5).routers["encoder"]
    assert set(choose(router, [NEW[0], Question("diameter", SmallGraph(2, ()))], 0.5)) == {"brief"}
    assert router.scores([]).shape == (0, 3)
    with pytest.raises(UserError, match="another objective than GRE at alpha = 1"):
        router.scores(NEW, 1.0)


class KilledError(Exception):
    pass


@pytest.fixture
def steps():
    """Records each optimiser step, and stops the run before the one at `kill_at`."""

    class Steps(list):
        kill_at = None

    taken = Steps()

    def count(optimiser, *_):
        if len(taken) == taken.kill_at:
            taken.kill_at = None
            raise KilledError
        taken.append(optimiser)

    with register_optimizer_step_pre_hook(count):
        yield taken


@pytest.mark.parametrize(("save_every_s", "resumed_at"), [(300, 3), (-1, 4)])
def test_resumed_training_equals_unbroken(
    tiny, tmp_path, steps, monkeypatch, save_every_s, resumed_at
):
    monkeypatch.setattr(encoder_training, "_SAVE_EVERY_S", save_every_s)
    outcomes = planted.outcomes(planted.questions(26), lambda q: {"a": (1, 4), "b": (0, 4)})
    unbroken = train(tiny, outcomes).routers["encoder"].scores(NEW)
    assert len(steps) == 9
    steps.clear()
    steps.kill_at = 4
    with pytest.raises(KilledError):
        train(tiny, outcomes, tmp_path)
    (tmp_path / f"{CHECKPOINT_FILE}.partial").write_bytes(b"half of the next checkpoint")
    resumed = train(tiny, outcomes, tmp_path).routers["encoder"].scores(NEW)
    assert len(steps) == 4 + 9 - resumed_at
    pd.testing.assert_frame_equal(resumed, unbroken, check_exact=True)


def test_a_checkpoint_is_used_only_for_the_same_data_and_settings(tiny, tmp_path, steps):
    def trains(outcomes=SMALL, **changes):
        steps.clear()
        train(tiny, outcomes, tmp_path, epochs=1, **changes)
        return bool(steps)

    other = planted.outcomes(planted.questions(30), planted.crossed, seed=1)
    assert [trains(), trains(), trains(other), trains(other, seed=1)] == [True, False, True, True]
    (tmp_path / CHECKPOINT_FILE).write_bytes(b"damaged")
    assert trains(other, seed=1)


def test_the_grid_keeps_its_best_trial_across_a_kill(tiny, tmp_path, steps, monkeypatch, capfd):
    assert len(set(encoder_training.PAPER_GRID)) == 2 * 2 * 3 * 3
    grid = [encoder_training.Trial(rate, 0.01, 2, 64) for rate in (1e-9, 1e-2, 1e-8)]
    monkeypatch.setattr(encoder_training, "PAPER_GRID", grid)
    outcomes = planted.outcomes(planted.questions(30), lambda q: {"a": (1, 4), "b": (0, 4)})
    steps.kill_at = 5
    with pytest.raises(KilledError):
        train(tiny, outcomes, tmp_path, grid=True)
    searched = train(tiny, outcomes, tmp_path, grid=True).routers["encoder"]
    assert len(steps) == 2 * 3
    assert "The best of the grid: learning_rate = 0.01," in capfd.readouterr().err
    alone = train(tiny, outcomes, learning_rate=1e-2, epochs=2, batch_size=64).routers["encoder"]
    pd.testing.assert_frame_equal(searched.scores(NEW), alone.scores(NEW))


def test_an_encoder_without_its_tokenizer_is_refused(tiny, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(Path(tiny) / name, tmp_path)
    with pytest.raises(UserError, match="Cannot load the encoder"):
        check_router(RouterSettings(kind="encoder", encoder=str(tmp_path)))


def test_fit_and_route_work_for_the_encoder(cli, tiny, tmp_path):
    rows = planted.outcome_rows(planted.questions(30), planted.crossed)
    file, out = planted.write_rows(tmp_path / "outcomes.jsonl", rows), tmp_path / "router"
    fitted = cli("fit", file, "--kind", "encoder", "--encoder", tiny, "--epochs", 1, "--out", out)
    assert fitted.status == 0, fitted.err
    assert {path.name for path in out.iterdir()} == {"router.json", "router-network"}
    routed = cli("route", out, file)
    assert routed.err == ""
    assert [set(json.loads(line)["scores"]) for line in routed.out.splitlines()] == [
        {"picture", "text"}
    ] * len(rows)
    (out / "router-network" / "model.safetensors").write_bytes(b"cut")
    assert "damaged" in cli("route", out, file).err


def test_the_encoder_fetches_no_kernels_from_the_hub(tiny):
    """On a GPU, transformers would fetch them each time that training resumes after validation."""
    network, _ = load_encoder(tiny, ["set", "list"])
    assert not network.use_kernels
