"""Writing replies: in a batch that rows join and leave, or else by transformers' `generate`.

transformers' own continuous batching takes no pictures.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from transformers import DynamicCache, TopPLogitsWarper
from transformers.cache_utils import DynamicLayer

from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.reading import Prompt, Read, joined, left_padding

_SPARE_COLUMNS = 64


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float

    @classmethod
    def of(cls, network: Network) -> Self:
        """What the experiment leaves out is the model's own default, or else 1."""
        ours, theirs = network.settings, network.module.generation_config
        temperature = (theirs.temperature or 1.0) if ours.temperature is None else ours.temperature
        return cls(temperature, ours.top_p or theirs.top_p or 1.0)

    @property
    def greedy(self) -> bool:
        return self.temperature < 1e-5

    def pick(self, logits: torch.Tensor, random: torch.Generator) -> list[int]:
        if self.greedy:
            return logits.argmax(-1).tolist()
        logits = logits.float() / self.temperature
        if self.top_p < 1:
            logits = TopPLogitsWarper(self.top_p)(None, logits)
        return torch.multinomial(logits.softmax(-1), 1, generator=random)[:, 0].tolist()


@dataclass(eq=False)
class Row:
    """One sample of a prompt."""

    prompt: Prompt
    written: list[int] = field(default_factory=list)
    position: int | list[int] = 0
    _repeat: deque[int] = field(default_factory=deque)

    @property
    def cached(self) -> int:
        """The newest token has yet to go through the model."""
        return self.prompt.length + len(self.written) - 1

    def write(self, token: int) -> None:
        self.written.append(self._repeat.popleft() if self._repeat else token)

    def restart(self) -> None:
        """It will write the same tokens again. Sampling afresh would favour short replies."""
        self._repeat, self.written = deque([*self.written, *self._repeat]), []


class Decoder:
    """Rows' keys and values end at one column of tensors that have room to grow.

    A step writes one column, and a row that joins or leaves moves only its own states.
    """

    def __init__(self, network: Network, sampling: Sampling) -> None:
        self._network, self._sampling = network, sampling
        # Not torch's global generator: whoever seeds that would make samples repeat across runs.
        self._random = torch.Generator(network.device)
        self._random.seed()
        self.rows: list[Row] = []
        self._states: list[torch.Tensor] = []
        self._end = 0

    def clear(self) -> None:
        self.rows, self._states, self._end = [], [], 0

    def add(self, rows: Sequence[Row], read: Read, expected: int) -> None:
        """`expected` is how many rows there will be, once all that are being read have joined."""
        length, held = read.prompt.length, len(self.rows)
        self._states = self._states or [state[:0] for state in read.states]
        if length > self._end or held + len(rows) > len(self._states[0]):
            self._lay_out(expected, length + _SPARE_COLUMNS)
        for state, own in zip(self._states, read.states, strict=True):
            state[held : held + len(rows), :, self._end - length : self._end] = own
        tokens = self._sampling.pick(read.logits.expand(len(rows), -1), self._random)
        for row, token in zip(rows, tokens, strict=True):
            row.position = read.position
            row.write(token)
        self.rows += rows

    def remove(self, row: Row) -> None:
        """The last row takes its place."""
        place, last = self.rows.index(row), self.rows.pop()
        if last is not row:
            self.rows[place], columns = last, slice(self._end - last.cached, self._end)
            for state in self._states:
                state[place, :, columns] = state[len(self.rows), :, columns]
        if not self.rows:
            self.clear()

    def step(self) -> None:
        """Give each row one more token."""
        rows, device = self.rows, self._network.device
        if self._end == self._states[0].shape[2]:
            self._lay_out(len(rows), 0)
        self._end += 1
        mask = left_padding([row.cached + 1 for row in rows], device)
        used = [s[: len(rows), :, self._end - mask.shape[1] : self._end] for s in self._states]
        cache = DynamicCache()
        cache.layers = list(map(_InPlaceLayer, used[::2], used[1::2]))
        positions = torch.tensor([row.position for row in rows]).movedim(0, -1)
        positions = positions + torch.tensor([len(row.written) for row in rows])
        logits = self._network.module(
            input_ids=torch.tensor([row.written[-1:] for row in rows], device=device),
            attention_mask=mask,
            position_ids=positions[..., None].to(device),
            cache=cache,
            use_cache=True,
        ).logits[:, -1]
        for row, token in zip(rows, self._sampling.pick(logits, self._random), strict=True):
            row.write(token)

    def _lay_out(self, rows: int, columns: int) -> None:
        """Move to tensors of another size, a layer at a time to spare memory."""
        held, width = len(self.rows), max((row.cached for row in self.rows), default=0)
        end = max(width, columns)
        for at, old in enumerate(self._states):
            new = old.new_zeros(rows, old.shape[1], end + _SPARE_COLUMNS, old.shape[3])
            new[:held, :, end - width : end] = old[:held, :, self._end - width : self._end]
            self._states[at] = new
        self._end = end


class _InPlaceLayer(DynamicLayer):  # type: ignore[misc]
    """A layer's cache for one step, which fills the last column instead of copying the rest."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        super().__init__()
        self._whole, self.device, self.is_initialized = (keys, values), keys.device, True
        self.keys, self.values = keys[:, :, :-1], values[:, :, :-1]

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys, self.values = self._whole
        self.keys[:, :, -1:], self.values[:, :, -1:] = key_states, value_states
        return self._whole


def generate(network: Network, sampling: Sampling, rows: Sequence[Row]) -> None:
    """Write the whole replies of rows whose prompts have one shape and equal room."""
    inputs = joined(network, [row.prompt for row in rows])
    options: dict[str, Any] = {"do_sample": not sampling.greedy, "repetition_penalty": 1.0}
    if not sampling.greedy:
        torch.seed()
        options |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0}
    sequences = network.module.generate(
        **inputs,
        max_new_tokens=rows[0].prompt.room,
        eos_token_id=sorted(network.stop_ids) or None,
        pad_token_id=network.pad_id,
        **options,
    )
    start = 1 if network.module.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    for row, ids in zip(rows, sequences[:, start:].tolist(), strict=True):
        row.written = ids
