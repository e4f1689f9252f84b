"""LoRA beside a plain peft loop, resuming beside torch's own files, and the encoder router."""

from functools import partial

import torch
from peft import LoraConfig, get_peft_model

from benchmarks.gpu.models import DEVICE, GPU, deberta, llava, release, seconds
from dynamictrf.gita import training
from dynamictrf.gita.plan import plan_finetune
from dynamictrf.gita.settings import Finetune
from dynamictrf.problems.generation import generate
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.vision import open_picture
from dynamictrf.routers.training import train_routers
from dynamictrf.settings.model import Model
from dynamictrf.settings.router import RouterSettings
from tests.support import planted
from tests.support.gitqa import built

BATCH = 8


def finetune(work):
    """Both sides encode each picture while timed, and take one step before."""
    questions = generate(["cycle", "connectivity"], 100, (4, 8))
    data = str(built(work / "gitqa", questions).folder)
    settings = Finetune(data=data, out=str(work), model=llava(work / "llava"), modality="vision")
    examples = plan_finetune(settings).examples
    batches = [examples[at : at + BATCH] for at in range(0, len(examples) - BATCH + 1, BATCH)]
    trainer = training.LoraTrainer(settings)
    ours = _rate(partial(trainer.step, number=0, steps=1), batches, trainer.prepare)
    resumed = _resuming(trainer, work)
    del trainer
    release()
    plain = _rate(_plain_step(settings), batches)
    print(f"LoRA on LLaVA-1.5, {len(batches) - 1} steps of {BATCH} pictures")
    print(f"  a plain peft loop {plain:7.1f} samples/s")
    print(f"  dynamictrf        {ours:7.1f} samples/s, {ours / plain:.2f} times that")
    print(resumed)


def _rate(step, batches, prepare=None):
    step(batches[0])
    started = seconds()
    if prepare:
        prepare([example for batch in batches[1:] for example in batch])
    for batch in batches[1:]:
        step(batch)
    return BATCH * len(batches[1:]) / (seconds() - started)


def _plain_step(settings):
    network = Network(Model(provider="local", name=settings.model))
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=r".*language_model.*_proj",
        modules_to_save=["multi_modal_projector"],
    )
    tuned = get_peft_model(network.module, config).train()
    trained = [parameter for parameter in tuned.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, settings.learning_rate, fused=True)

    def step(batch):
        inputs = network.processor(
            text=[f"{network.chat(e.prompt, True)} {e.answer}</s>" for e in batch],
            images=[open_picture(e.picture.read_bytes(), network.processor) for e in batch],
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(DEVICE)
        labels = inputs["input_ids"].clone()
        for row, example in zip(labels, batch, strict=True):
            row[: -len(example.answer) - 2] = -100
        with torch.autocast(DEVICE, network.module.dtype, enabled=GPU):
            loss = tuned(**inputs, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def _resuming(trainer, work):
    parts = trainer.parameters, trainer.optimizer, trainer.scaler
    started = seconds()
    training.save_checkpoint(work, *parts, [])
    training.load_checkpoint(work, *parts)
    between = seconds()
    torch.save([trainer.parameters, trainer.optimizer.state_dict()], work / "plain.pt")
    weights, moments = torch.load(work / "plain.pt")
    trainer.tuned.load_state_dict(weights, strict=False)
    trainer.optimizer.load_state_dict(moments)
    return (
        "Saving a checkpoint and resuming from it\n"
        f"  torch.save and load {seconds() - between:5.2f} s\n"
        f"  dynamictrf          {between - started:5.2f} s"
    )


def router(work):
    questions = planted.questions(3500 if GPU else 100, nodes=(3, 30))
    outcomes = planted.outcomes(questions, planted.crossed)
    smaller = {} if GPU else {"max_length": 64, "epochs": 2}
    settings = RouterSettings(kind="encoder", encoder=deberta(work / "deberta"), **smaller)
    started = seconds()
    train_routers(outcomes, settings, checkpoints=work / "checkpoints")
    print(f"The DeBERTa router, {settings.epochs} epochs on {len(questions):,} questions")
    print(f"  dynamictrf {seconds() - started:.1f} s" + ", where the aim is 120 s" * GPU)
