"""The thread that owns a local model: it batches as many waiting prompts as memory holds."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import torch
from PIL import UnidentifiedImageError

from dynamictrf.console import notice
from dynamictrf.devices import spare_memory
from dynamictrf.errors import UserError
from dynamictrf.providers.base import CallError, Fault, Message, Reply
from dynamictrf.providers.local.decoding import Decoder, Row, Sampler, generate
from dynamictrf.providers.local.files import first_line, weights_identity
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.prefill import EncodedPrompt, Prefiller, prepare
from dynamictrf.providers.local.schemas import SchemaCompiler
from dynamictrf.providers.local.vision import feature_folder
from dynamictrf.settings.model import Model

WaitingCall = tuple[Message, int, Future[list[Reply]]]

# Prompts join every few steps, so that several share the pass that reads them.
_JOIN_EVERY = 4
_OUT_OF_MEMORY = (torch.OutOfMemoryError, MemoryError)


class _AbandonedError(Exception):
    """Nobody waits for what the model is working on."""


@dataclass(eq=False)
class _Call:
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
    """Loads the model, and answers calls from a queue in a continuous batch."""

    def __init__(self, model: Model) -> None:
        self._network = network = Network(model, features=feature_folder())
        self._sampler, self._schemas = Sampler(network), SchemaCompiler(network)
        self._prefiller, self._decoder = Prefiller(network), Decoder(network, self._sampler)
        self._served = f"{Path(model.name).name}@{weights_identity(model.name)[:12]}"
        self._most_tokens = spare_memory(network.device) // network.token_bytes
        self._preparing: _Call | None = None
        self._queued: deque[tuple[Row, _Call]] = deque()
        self._running: dict[Row, _Call] = {}
        self._watch_layers(self._stop_if_abandoned)
        usual = Model.model_fields["concurrency"].default
        if network.device.type == "cuda" and model.concurrency == usual:
            notice(f"At most {usual} calls share the GPU. For more, set model.concurrency = 256.")

    @torch.inference_mode()
    def answer(self, waiting: deque[WaitingCall]) -> None:
        """Work until nothing waits."""
        for step in count():
            if not (waiting or self._preparing or self._queued or self._running):
                return
            try:
                if not self._running or step % _JOIN_EVERY == 0:
                    self._start(self._admit(waiting))
                if self._running:
                    self._decoder.step()
                    self._retire()
            except _OUT_OF_MEMORY as error:
                if len(self._running) + bool(self._preparing) > 1:
                    self._halve()
                else:
                    self._give_up(error)
            except Exception as error:
                self._give_up(error)

    def _admit(self, waiting: deque[WaitingCall]) -> list[Row]:
        """Take as many new rows as would fit in memory if every reply reached its cap."""
        admitted: list[Row] = []
        width = _width(self._running)
        while self._fits(width):
            if not self._queued:
                if not (self._preparing or waiting):
                    break
                self._preparing = self._preparing or _Call(*waiting.popleft())
                self._queue(self._preparing)
                self._preparing = None
                continue
            row, call = self._queued[0]
            if not call.future.done():
                width = max(width, _width([row]))
                if not self._fits(width):
                    break
                self._running[row] = call
                admitted.append(row)
            self._queued.popleft()
        return admitted

    def _fits(self, width: int) -> bool:
        return not self._running or (len(self._running) + 1) * width <= self._most_tokens

    def _queue(self, call: _Call) -> None:
        """Encode a call's prompt, and queue its rows. One that cannot be encoded fails alone."""
        if call.future.done():
            return
        try:
            prompt = prepare(self._network, call.message)
            rows = [Row(prompt) for _ in range(1 if self._sampler.greedy else call.samples)]
            if schema := call.message.schema:
                for row in rows:
                    row.constraint = self._schemas.constraint(schema)
        except (_AbandonedError, *_OUT_OF_MEMORY):
            raise
        except Exception as error:
            self._fail([call], error)
        else:
            self._queued += [(row, call) for row in rows]

    def _start(self, rows: list[Row]) -> None:
        """Prefill new rows and add them to the batch, or generate their replies whole."""
        if not self._network.batches_continuously:
            self._generate(rows)
            return
        by_prompt: dict[EncodedPrompt, list[Row]] = defaultdict(list)
        for row in rows:
            by_prompt[row.prompt].append(row)
        for prompt, read in self._prefiller.read(by_prompt):
            self._decoder.add(by_prompt[prompt], read, len(self._running))
        self._retire()

    def _generate(self, rows: list[Row]) -> None:
        batches: dict[Hashable, list[Row]] = defaultdict(list)
        for row in rows:
            length = None if self._network.ignores_padding else row.prompt.length
            batches[row.prompt.shape, row.prompt.max_reply, length].append(row)
        for batch in batches.values():
            generate(self._network, self._sampler, batch)
            for row in batch:
                self._finish(row)

    def _retire(self) -> None:
        """Take out the rows that have ended, and those whose calls were cancelled."""
        for row, call in list(self._running.items()):
            if (
                len(row.written) >= row.prompt.max_reply
                or row.written[-1] in self._network.stop_ids
            ):
                self._finish(row)
            elif call.future.done():
                del self._running[row]
            else:
                continue
            self._decoder.remove(row)

    def _finish(self, row: Row) -> None:
        """Decode a row's tokens, and hand the reply to its call."""
        network, call, ids = self._network, self._running[row], row.written
        end = next((at for at, token in enumerate(ids) if token in network.stop_ids), len(ids))
        chat = network.chat(call.message.text, with_picture=False)
        thought = reasoning_length(ids[:end], network.tokenizer.decode, chat)
        reply = Reply(
            text=network.tokenizer.decode(ids[thought:end], skip_special_tokens=True).strip(),
            input_tokens=row.prompt.length,
            output_tokens=end - thought,
            reasoning_tokens=thought,
            finish="stop" if end < len(ids) else "length",
            served_model=self._served,
        )
        call.add([reply] * (call.samples if self._sampler.greedy else 1))
        del self._running[row]

    def _halve(self) -> None:
        """Send the running rows back to the queue, and from now on take half their tokens."""
        self._most_tokens = len(self._running) * _width(self._running) // 2
        for row in self._running:
            row.restart()
        self._queued.extendleft(reversed(self._running.items()))
        self._running = {}
        self._decoder.clear()
        self._prefiller.shrink()

    def _give_up(self, error: Exception) -> None:
        self._fail(self._calls(), error)
        self._running, self._preparing = {}, None
        self._decoder.clear()

    def _calls(self) -> Iterable[_Call]:
        if self._preparing:
            yield self._preparing
        yield from self._running.values()

    def _fail(self, calls: Iterable[_Call], error: Exception) -> None:
        for call in calls:
            with suppress(InvalidStateError):
                call.future.set_exception(self._classified(error))

    def _classified(self, error: Exception) -> CallError:
        name = self._network.settings.name
        if isinstance(error, CallError):
            return error
        if isinstance(error, UserError):
            return CallError(Fault.SETUP, str(error))
        if isinstance(error, UnidentifiedImageError):
            return CallError(Fault.PROMPT, "The picture is not a PNG that can be read.")
        if isinstance(error, _OUT_OF_MEMORY):
            return CallError(
                Fault.SETUP,
                f"{name} ran out of memory on a single prompt. Lower model.max_tokens, or use "
                "smaller graphs or a smaller model.",
            )
        return CallError(Fault.SETUP, f"{name} failed: {type(error).__name__}: {first_line(error)}")

    def _watch_layers(self, check: Callable[[], None]) -> None:
        """Run `check` before each layer, since one forward pass can take a CPU minutes."""
        for stack in self._network.module.modules():
            for layer in stack if isinstance(stack, torch.nn.ModuleList) else ():
                layer.register_forward_pre_hook(lambda *_: check())

    def _stop_if_abandoned(self) -> None:
        if all(call.future.done() for call in self._calls()):
            raise _AbandonedError


def _width(rows: Iterable[Row]) -> int:
    """Return the most tokens that any of these rows can reach."""
    return max((row.prompt.length + row.prompt.max_reply for row in rows), default=0)


def reasoning_length(ids: list[int], decode: Callable[[list[int]], str], prompt: str) -> int:
    """Count the reply's tokens that are inside `<think>`, which the prompt may have opened."""
    text = decode(ids)
    if not (prompt.rstrip().endswith("<think>") or text.lstrip().startswith("<think>")):
        return 0
    return bisect_left(range(len(ids)), True, key=lambda length: "</think>" in decode(ids[:length]))
