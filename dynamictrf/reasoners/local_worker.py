"""The thread that owns a local model: it gathers waiting prompts into batches and answers them."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from PIL import UnidentifiedImageError
from torch.nn.functional import pad
from transformers import DynamicCache, TopPLogitsWarper

from dynamictrf.reasoners.base import CallError, Fault, Message, Reply
from dynamictrf.reasoners.local_files import (
    DEFAULT_MAX_TOKENS,
    first_line,
    text_only_message,
    weights_identity,
)
from dynamictrf.reasoners.local_network import Network, Tokens, feature_folder, open_picture
from dynamictrf.settings.model import Model

_REMEMBERED_PROMPTS = 8

Job = tuple[Message, int, Future[list[Reply]]]
# A batch stops growing at this many rows, or this many padded prompt tokens.
_BATCH_ROWS = 32
_BATCH_TOKENS = 16_384


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    max_tokens: int

    @classmethod
    def of(cls, network: Network) -> Self:
        """What the experiment leaves out is the model's own default, or else 1."""
        ours, theirs = network.settings, network.module.generation_config
        temperature = (theirs.temperature or 1.0) if ours.temperature is None else ours.temperature
        top_p = ours.top_p or theirs.top_p or 1.0
        return cls(temperature, top_p, ours.max_tokens or DEFAULT_MAX_TOKENS)

    @property
    def greedy(self) -> bool:
        return self.temperature < 1e-5


@dataclass(frozen=True)
class Read:
    """A prompt that the model has been through."""

    tokens: Tokens
    layers: list[tuple[torch.Tensor, torch.Tensor]]  # keys and values
    logits: torch.Tensor  # for the reply's first token


class Decoder:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.sampling = Sampling.of(network)
        self._recent: deque[Read] = deque(maxlen=_REMEMBERED_PROMPTS)
        # Not torch's global generator: whoever seeds that would make samples repeat across runs.
        self._random = torch.Generator(network.device)
        self._random.seed()

    def read(self, message: Message) -> Read:
        """Run a prompt, less any beginning that it shares with a recent one."""
        tokens = self.network.tokenize(message.text, message.png)
        self._room(len(tokens.ids))
        shared, layers = 0, []
        for earlier in self._recent:
            if earlier.tokens.keys == tokens.keys:
                return earlier
            if (length := shared_length(earlier.tokens.keys, tokens.keys[:-1])) > shared:
                shared, layers = length, earlier.layers
        output = self.network.module(
            inputs_embeds=self.network.embed(tokens)[None, shared:],
            cache=DynamicCache([(k[:, :, :shared], v[:, :, :shared]) for k, v in layers] or None),
            use_cache=True,
            logits_to_keep=1,
        )
        read = Read(tokens, [(k, v) for k, v, *_ in output.cache], output.logits[0, -1])
        self._recent.append(read)
        return read

    def decode(
        self, rows: Sequence[Read], wanted: Callable[[int], bool]
    ) -> Iterator[tuple[int, list[int]]]:
        """Yield each row's number and tokens as it ends. Rows no longer `wanted` are dropped."""
        lengths = torch.tensor([len(row.tokens.ids) for row in rows], device=self.network.device)
        width = int(lengths.max())
        mask = torch.arange(width, device=lengths.device) >= (width - lengths)[:, None]
        cache = _left_padded(rows, width)
        logits = torch.stack([row.logits for row in rows])
        written: list[list[int]] = [[] for _ in rows]
        active = list(range(len(rows)))
        while True:
            picked, going = self._pick(logits), []
            for place, (row, token) in enumerate(zip(active, picked.tolist(), strict=True)):
                written[row].append(token)
                full = len(written[row]) >= self._room(len(rows[row].tokens.ids))
                if full or token in self.network.stop_ids:
                    yield row, written[row]
                elif wanted(row):
                    going.append(place)
            if not going:
                return
            if len(going) < len(active):
                kept = torch.tensor(going, device=lengths.device)
                cache.batch_select_indices(kept)
                active, picked, mask = [active[place] for place in going], picked[kept], mask[kept]
            mask = pad(mask, (0, 1), value=True)
            logits = self.network.module(
                input_ids=picked[:, None],
                attention_mask=mask,
                position_ids=mask.sum(1, keepdim=True) - 1,
                cache=cache,
                use_cache=True,
            ).logits[:, -1]

    def generate(self, message: Message, samples: int) -> tuple[int, list[list[int]]]:
        """For any other architecture: the prompt's length and samples, by transformers' loop."""
        network, sampling = self.network, self.sampling
        chat = network.chat(message.text, message.png is not None)
        pictures = {"images": [open_picture(message.png, network.processor)]} if message.png else {}
        inputs = network.processor(
            text=[chat],
            add_special_tokens=network.needs_special_tokens(chat),
            return_tensors="pt",
            **pictures,
        ).to(network.device)
        length = inputs["input_ids"].shape[1]
        options: dict[str, Any] = {"do_sample": not sampling.greedy, "repetition_penalty": 1.0}
        if not sampling.greedy:
            torch.seed()
            options |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0}
        rows = network.module.generate(
            **inputs,
            max_new_tokens=self._room(length),
            num_return_sequences=samples,
            eos_token_id=sorted(network.stop_ids) or None,
            **options,
        )
        return length, rows[:, length:].tolist()

    def _room(self, prompt_length: int) -> int:
        """How long a reply may be."""
        if prompt_length >= self.network.context:
            raise CallError(
                Fault.PROMPT,
                f"The prompt has {prompt_length:,} tokens, and {self.network.settings.name} reads "
                f"at most {self.network.context:,}. Use smaller graphs or a shorter TRF.",
            )
        return min(self.sampling.max_tokens, self.network.context - prompt_length)

    def _pick(self, logits: torch.Tensor) -> torch.Tensor:
        if self.sampling.greedy:
            return logits.argmax(-1)
        logits = logits.float() / self.sampling.temperature
        if self.sampling.top_p < 1:
            logits = TopPLogitsWarper(self.sampling.top_p)(None, logits)
        return torch.multinomial(logits.softmax(-1), 1, generator=self._random)[:, 0]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _left_padded(rows: Sequence[Read], width: int) -> Any:
    def joined(states: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([pad(state, (0, 0, width - state.shape[2], 0)) for state in states])

    by_layer = zip(*(row.layers for row in rows), strict=True)
    return DynamicCache(tuple(map(joined, zip(*layer, strict=True))) for layer in by_layer)


class _AbandonedError(Exception):
    """Nobody waits for what the model is working on."""


@dataclass(eq=False)
class _Answer:
    """One job on its way through a batch."""

    message: Message
    samples: int
    future: Future[list[Reply]]
    replies: list[Reply] = field(default_factory=list)

    def add(self, replies: list[Reply]) -> None:
        self.replies += replies
        if len(self.replies) == self.samples:
            with suppress(InvalidStateError):
                self.future.set_result(self.replies)


class Worker:
    def __init__(self, model: Model) -> None:
        self._network = Network(model, features=feature_folder())
        self._decoder = Decoder(self._network)
        self._served = f"{Path(model.name).name}@{weights_identity(model.name)[:12]}"
        self._current: list[_Answer] = []
        self._watch_layers(self._stop_if_abandoned)

    @torch.inference_mode()
    def answer(self, waiting: deque[Job]) -> None:
        """Answer one batch. Prompts that arrive while others are being read still join it."""
        rows: list[tuple[_Answer, Read]] = []
        while waiting and not _full([read for _, read in rows]):
            answer = _Answer(*waiting.popleft())
            with self._working_for([answer]):
                rows += [(answer, read) for read in self._start(answer)]
        if rows:
            self._decode(rows)

    def _start(self, answer: _Answer) -> list[Read]:
        """The rows that are left to decode."""
        self._stop_if_abandoned()
        if answer.message.png is not None and not self._network.multimodal:
            raise CallError(Fault.SETUP, text_only_message(self._network.settings.name))
        distinct = 1 if self._decoder.sampling.greedy else answer.samples
        if self._network.plain:
            return [self._decoder.read(answer.message)] * distinct
        length, samples = self._decoder.generate(answer.message, distinct)
        for ids in samples:
            self._finish(answer, length, ids)
        return []

    def _decode(self, rows: list[tuple[_Answer, Read]]) -> None:
        answers, reads = [answer for answer, _ in rows], [read for _, read in rows]
        with self._working_for(answers):
            for row, ids in self._decoder.decode(reads, lambda row: not answers[row].future.done()):
                self._finish(answers[row], len(reads[row].tokens.ids), ids)

    def _finish(self, answer: _Answer, input_tokens: int, ids: list[int]) -> None:
        network = self._network
        end = next((at for at, token in enumerate(ids) if token in network.stop_ids), len(ids))
        chat = network.chat(answer.message.text, with_picture=False)
        thought = reasoning_length(ids[:end], network.tokenizer.decode, chat)
        reply = Reply(
            text=network.tokenizer.decode(ids[thought:end], skip_special_tokens=True).strip(),
            input_tokens=input_tokens,
            output_tokens=end - thought,
            reasoning_tokens=thought,
            finish="stop" if end < len(ids) else "length",
            served_model=self._served,
        )
        answer.add([reply] * (answer.samples if self._decoder.sampling.greedy else 1))

    @contextmanager
    def _working_for(self, answers: list[_Answer]) -> Iterator[None]:
        """A failure goes to these callers and no others."""
        self._current = answers
        try:
            yield
        except _AbandonedError:
            pass
        except Exception as error:
            for answer in answers:
                with suppress(InvalidStateError):
                    answer.future.set_exception(self._classified(error))

    def _classified(self, error: Exception) -> CallError:
        name = self._network.settings.name
        if isinstance(error, CallError):
            return error
        if isinstance(error, UnidentifiedImageError):
            return CallError(Fault.PROMPT, "The picture is not a PNG that can be read.")
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            return CallError(
                Fault.SETUP, f"{name} ran out of memory. Lower model.concurrency or max_tokens."
            )
        return CallError(Fault.SETUP, f"{name} failed: {type(error).__name__}: {first_line(error)}")

    def _watch_layers(self, check: Callable[[], None]) -> None:
        """Check before each layer: one picture or prompt can take a CPU minutes."""
        for stack in self._network.module.modules():
            for layer in stack if isinstance(stack, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: check())

    def _stop_if_abandoned(self) -> None:
        if all(answer.future.done() for answer in self._current):
            raise _AbandonedError


def reasoning_length(ids: list[int], decode: Callable[[list[int]], str], prompt: str) -> int:
    """How many of a reply's tokens are inside `<think>`, which the prompt may have opened."""
    text = decode(ids)
    if not (prompt.rstrip().endswith("<think>") or text.lstrip().startswith("<think>")):
        return 0
    return bisect_left(range(len(ids)), True, key=lambda length: "</think>" in decode(ids[:length]))


def _full(rows: list[Read]) -> bool:
    width = max((len(row.tokens.ids) for row in rows), default=0)
    return len(rows) >= _BATCH_ROWS or len(rows) * width >= _BATCH_TOKENS
