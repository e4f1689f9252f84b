"""Fine-tuning LoRA and the projector, in one process or in each that `accelerate launch` starts."""

import json
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers.pytorch_utils import Conv1D

from dynamictrf.console import counted, notice, progress
from dynamictrf.devices import choose_device, spare_memory
from dynamictrf.errors import UserError
from dynamictrf.gita.packing import AnswerLoss, TrainingSample, passes
from dynamictrf.gita.plan import CHECKPOINT, FinetunePlan, StepLog, UntokenizedSample
from dynamictrf.gita.settings import Finetune
from dynamictrf.providers.local.files import ADAPTER_FILES
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.vision import feature_folder
from dynamictrf.settings.model import Model

Parameters = dict[str, torch.nn.Parameter]

_PICTURES_AT_ONCE = 16
_CPU_PASS_BYTES = 800_000_000  # A CPU gains nothing from more.


def train(plan: FinetunePlan) -> None:
    """Take the plan's remaining steps, and write the adapter. A finished one is left alone."""
    if plan.done:
        return
    trainer = LoraTrainer(plan.settings)
    accelerator, out = trainer.accelerator, Path(plan.settings.out)
    log = load_checkpoint(out, trainer.parameters, trainer.optimizer, trainer.scaler)
    batches = list(islice(_batches(plan.examples, plan.settings), len(log), plan.steps))
    if accelerator.is_main_process:
        notice(
            f"{counted(plan.steps, 'step')} of {plan.settings.batch_size} from "
            f"{counted(len(plan.examples), 'sample')}, on "
            f"{counted(accelerator.num_processes, 'process', 'processes')} "
            f"({accelerator.device.type})." + f" Resuming after step {len(log):,}." * bool(log)
        )
        plan.record(log)
    trainer.prepare([example for batch in batches for example in batch])
    with trainer.progress("Fine-tuning", len(batches)) as advance:
        for batch in batches:
            try:
                log.append(trainer.step(batch, len(log), plan.steps))
            except torch.OutOfMemoryError:
                raise UserError(
                    "The GPU ran out of memory. Lower pass_tokens, or set "
                    "gradient_checkpointing = true, and run it again to resume."
                ) from None
            if len(log) % plan.settings.checkpoint_every == 0 and accelerator.is_main_process:
                plan.record(log)
                save_checkpoint(out, trainer.parameters, trainer.optimizer, trainer.scaler, log)
            advance(1)
    if accelerator.is_main_process:
        plan.record(log)
        save_adapter(out, trainer.tuned)
        (out / CHECKPOINT).unlink(missing_ok=True)
    accelerator.wait_for_everyone()
    # A wrapped model that outlives its process group can deadlock when it frees that group.
    del trainer
    accelerator.free_memory()
    accelerator.end_training()


class LoraTrainer:
    """Holds the model, its LoRA weights and the optimizer, and takes training steps."""

    def __init__(self, settings: Finetune) -> None:
        choose_device()  # accelerate would take the CPU in silence where torch cannot use the GPU.
        # Precision follows the weights. A launcher's fp16 would add an autocast with no scaling.
        self.settings, self.accelerator = settings, Accelerator(mixed_precision="no")
        if settings.batch_size < self.accelerator.num_processes:
            raise UserError(
                f"batch_size = {settings.batch_size} leaves some of the "
                f"{self.accelerator.num_processes} processes without a sample. Raise it."
            )
        model = Model(
            provider="local",
            name=settings.model,
            device=str(self.accelerator.device),
            image_splitting=settings.image_splitting,
        )
        self.network = Network(model, features=feature_folder(Path(settings.data, "features")))
        torch.manual_seed(settings.seed)
        self.tuned = _with_lora(self.network, settings)
        self.parameters = {n: p for n, p in self.tuned.named_parameters() if p.requires_grad}
        lora = [p for name, p in self.parameters.items() if "lora_" in name]
        projector = [p for name, p in self.parameters.items() if "lora_" not in name]
        self.optimizer = torch.optim.AdamW(
            [{"params": lora}, {"params": projector}], weight_decay=0.0, fused=True
        )
        self._loss = self.accelerator.prepare(AnswerLoss(self.network))
        self._pass_tokens = settings.pass_tokens or _tokens_that_fit(self.network)
        self._half = self.network.module.get_input_embeddings().weight.dtype
        self.scaler = torch.GradScaler(enabled=self._half == torch.float16)

    def progress(self, title: str, total: int) -> Any:
        main = self.accelerator.is_main_process
        return progress(title, total) if main else nullcontext(lambda _: None)

    def prepare(self, examples: Sequence[UntokenizedSample]) -> None:
        """Refuse an overlong sample now, and fill the feature folder with each picture once."""
        if examples:
            self.tokenized(max(examples, key=lambda example: len(example.prompt + example.answer)))
        pictures = self._my_share(sorted({e.picture for e in examples if e.picture}))
        if pictures and self.network.vision:
            with self.progress("Encoding pictures", len(pictures)) as advance:
                for start in range(0, len(pictures), _PICTURES_AT_ONCE):
                    some = pictures[start : start + _PICTURES_AT_ONCE]
                    self.network.vision.encode([picture.read_bytes() for picture in some])
                    advance(len(some))
        self.accelerator.wait_for_everyone()

    def step(self, batch: Sequence[UntokenizedSample], number: int, steps: int) -> StepLog:
        """Take one optimizer step, on the mean loss over the batch's answer tokens.

        The gradient is the same however the batch is divided among passes and processes.
        """
        started, accelerator, settings = time.process_time(), self.accelerator, self.settings
        torch.manual_seed(hash((settings.seed, number, accelerator.process_index)))
        answer_tokens = sum(len(self._answer(example)) for example in batch)
        samples = [self.tokenized(example) for example in self._my_share(batch)]
        parts = passes(samples, self._pass_tokens, trees=self.network.takes_embeddings)
        total = torch.zeros((), device=accelerator.device)
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._loss):
                with self._autocast():
                    loss = self._loss(part) / answer_tokens
                # Processes' gradients are averaged, and we want their sum.
                self.scaler.scale(loss * accelerator.num_processes).backward()
            total += loss.detach()
        mean = float(accelerator.reduce(total, "sum"))
        if not math.isfinite(mean):
            raise UserError(f"The loss is {mean} at step {number + 1}. Lower learning_rate.")
        self._update(_schedule(number, steps, settings.warmup))
        return StepLog(loss=mean, cpu_s=round(time.process_time() - started, 3))

    def tokenized(self, example: UntokenizedSample) -> TrainingSample:
        """Tokenize an example, or raise `UserError` if it exceeds the model's context."""
        png = example.picture.read_bytes() if example.picture else None
        sample = TrainingSample(self.network.tokenize(example.prompt, png), self._answer(example))
        if (length := len(sample.inputs.ids)) > self.network.context:
            raise UserError(
                f"Sample {example.id} has {counted(length, 'token')}, and {self.settings.model} "
                f"reads at most {self.network.context:,}.\nBuild the dataset from smaller graphs."
            )
        return sample

    def _answer(self, example: UntokenizedSample) -> tuple[int, ...]:
        tokenizer = self.network.tokenizer
        space = "" if self.network.chat("", with_picture=False)[-1].isspace() else " "
        ids = tokenizer.encode(space + example.answer, add_special_tokens=False)
        return (*ids, tokenizer.eos_token_id)

    def _update(self, scale: float) -> None:
        rates = (self.settings.learning_rate, self.settings.projector_learning_rate)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * scale
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.parameters.values(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def _autocast(self) -> Any:
        """Return the autocast for a GPU, where only the trained weights are float32."""
        half = self._half != torch.float32
        return torch.autocast(self.network.device.type, self._half) if half else nullcontext()

    def _my_share(self, items: Sequence[Any]) -> Sequence[Any]:
        """Return this process's part of the items."""
        rank, ranks = self.accelerator.process_index, self.accelerator.num_processes
        return items[len(items) * rank // ranks : len(items) * (rank + 1) // ranks]


def _tokens_that_fit(network: Network) -> int:
    """Estimate how many tokens one training pass can hold in memory."""
    config = network.module.config.get_text_config()
    # About what a Llama with LoRA keeps of each token for the backward pass.
    kept: int = 90 * config.hidden_size * config.num_hidden_layers
    memory = spare_memory(network.device) if network.device.type == "cuda" else _CPU_PASS_BYTES
    return max(512, min(4096, memory // kept))


def _with_lora(network: Network, settings: Finetune) -> Any:
    """Put LoRA on each projection of the language model, in place."""
    module, decoder = network.module, network.module.get_decoder()
    prefix = next(name for name, part in module.named_modules() if part is decoder)
    projections = {
        name.rpartition(".")[2]
        for name, part in decoder.named_modules()
        if isinstance(part, torch.nn.Linear | Conv1D) and part is not module.get_output_embeddings()
    }
    vision = None if settings.modality == "text" else network.vision
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=rf"{prefix}.*\.({'|'.join(sorted(projections))})",
        modules_to_save=[vision.projector_name] if vision else None,
    )
    if settings.gradient_checkpointing:
        module.gradient_checkpointing_enable({"use_reentrant": False})
    tuned = get_peft_model(module, config)
    config.base_model_name_or_path = settings.model
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    decoder.train()
    return tuned


def _batches(
    examples: Sequence[UntokenizedSample], settings: Finetune
) -> Iterator[list[UntokenizedSample]]:
    """Yield full batches without end. A graph's samples stay together, to share their prefix."""
    by_graph = defaultdict(list)
    for example in examples:
        by_graph[example.graph, example.picture].append(example)
    groups = list(by_graph.values())
    stream = (
        example
        for epoch in count()
        for group in random.Random(f"{settings.seed}/{epoch}").sample(groups, len(groups))
        for example in group
    )
    while True:
        yield list(islice(stream, settings.batch_size))


def _schedule(step: int, steps: int, warmup: float) -> float:
    """Return the learning rate's factor: a linear warm-up, then a cosine toward zero."""
    warm = math.ceil(warmup * steps)
    if step < warm:
        return (step + 1) / warm
    return (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def save_checkpoint(
    folder: Path,
    parameters: Parameters,
    optimizer: torch.optim.Optimizer,
    scaler: torch.GradScaler,
    log: list[StepLog],
) -> None:
    """Save the trained weights, the optimizer and the log in one file, atomically.

    No random state is saved, since the order of samples and the dropout follow from the step.
    """
    tensors = {name: parameter.detach() for name, parameter in parameters.items()}
    for name, parameter in parameters.items():
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state[parameter].items()}
    partial = folder / f"{CHECKPOINT}.partial"
    save_file(
        tensors,
        partial,
        metadata={"log": json.dumps(log), "scaler": json.dumps(scaler.state_dict())},
    )
    partial.replace(folder / CHECKPOINT)


def load_checkpoint(
    folder: Path, parameters: Parameters, optimizer: torch.optim.Optimizer, scaler: torch.GradScaler
) -> list[StepLog]:
    """Restore the weights and the optimizer, and return the log of the steps taken."""
    path = folder / CHECKPOINT
    if not path.exists():
        return []
    try:
        tensors = load_file(path)
        with safe_open(path, "pt") as file:
            log: list[StepLog] = json.loads(file.metadata()["log"])
            if scaling := json.loads(file.metadata()["scaler"]):
                scaler.load_state_dict(scaling)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}. Delete it to train afresh.") from None
    for name, parameter in parameters.items():
        parameter.data.copy_(tensors.pop(name))
    order = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    places = {parameter: at for at, parameter in enumerate(order)}
    state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for name, value in tensors.items():
        owner, _, key = name.partition("/")
        state[places[parameters[owner]]][key] = value
    # The optimizer knows where each belongs: fused, it keeps `step` on the parameter's device.
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return log


def save_adapter(folder: Path, tuned: Any) -> None:
    """Save the adapter in peft's format, which other tools read too."""
    with TemporaryDirectory(dir=folder) as temporary:
        tuned.save_pretrained(temporary, save_embedding_layers=False)
        for name in ADAPTER_FILES:
            Path(temporary, name).replace(folder / name)
