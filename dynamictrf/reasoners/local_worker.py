"""The thread that owns a local model: it gathers waiting prompts into batches and answers them."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import UnidentifiedImageError

from dynamictrf.reasoners.base import CallError, Fault, Message, Reply
from dynamictrf.reasoners.local_decoding import Decoder, Read
from dynamictrf.reasoners.local_files import first_line, text_only_message, weights_identity
from dynamictrf.reasoners.local_network import Network
from dynamictrf.reasoners.local_vision import feature_folder
from dynamictrf.settings.model import Model

Job = tuple[Message, int, Future[list[Reply]]]
# A batch stops growing at this many rows, or this many padded prompt tokens.
_BATCH_ROWS = 32
_BATCH_TOKENS = 16_384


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
