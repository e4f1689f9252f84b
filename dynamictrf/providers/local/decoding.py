"""Writing replies: in a batch that rows join and leave, or else by transformers' `generate`.

transformers' own continuous batching takes no pictures.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache, LogitsProcessorList, TopPLogitsWarper
from transformers.cache_utils import DynamicLayer

from dynamictrf.providers.base import CallError, Fault
from dynamictrf.providers.local.network import Network
from dynamictrf.providers.local.prefill import EncodedPrompt, Prefilled, left_padding, stack_inputs
from dynamictrf.providers.local.schemas import Constraint
from dynamictrf.providers.sampling import too_narrow

_SPARE_COLUMNS = 64


@dataclass(eq=False)
class Row:
    """One sample of a prompt, as a row of the batch."""

    prompt: EncodedPrompt
    constraint: Constraint | None = None
    written: list[int] = field(default_factory=list)
    position: int | list[int] = 0
    _repeat: deque[int] = field(default_factory=deque)

    @property
    def cached(self) -> int:
        """How many of its tokens have keys and values: all but the newest."""
        return self.prompt.length + len(self.written) - 1

    def write(self, token: int) -> None:
        """Add a token to the reply, or the one that it had here before a restart."""
        self.written.append(self._repeat.popleft() if self._repeat else token)
        if self.constraint:
            self.constraint.advance(self.written)

    def restart(self) -> None:
        """Go back to the start, to write the same tokens. New ones would favour short replies."""
        self._repeat, self.written = deque([*self.written, *self._repeat]), []
        if self.constraint:
            self.constraint.reset()


class Sampler:
    """Picks each row's next token, by temperature and `top_p`."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._temperature, self._top_p = self._setting("temperature"), self._setting("top_p")
        self.greedy = self._temperature < 1e-5
        # Not torch's global generator: whoever seeds that would make samples repeat across runs.
        self._random = torch.Generator(network.device)
        self._random.seed()

    def extend(self, rows: Sequence[Row], logits: torch.Tensor) -> None:
        """Give each row one more token, from its row of `logits`."""
        if not logits.amax(-1).isfinite().all():
            raise CallError(
                Fault.SETUP,
                f"{self._network.settings.name} gave NaN or infinite logits in "
                f"{self._network.module.dtype}, so its replies would be garbage.\n"
                'Use a GPU that has bfloat16 (Ampere or later), or device = "cpu". If that does '
                "not help, the weights or the adapter are damaged.",
            )
        logits = logits.to(torch.float32, copy=True)
        for row, own in zip(rows, logits, strict=True):
            if row.constraint:
                row.constraint.restrict(own)
        for row, token in zip(rows, self._pick(logits).tolist(), strict=True):
            row.write(token)

    def _pick(self, logits: torch.Tensor) -> torch.Tensor:
        if self.greedy:
            return logits.argmax(-1)
        logits = logits / self._temperature
        if self._top_p < 1:
            logits = TopPLogitsWarper(self._top_p)(None, logits)
        return torch.multinomial(logits.softmax(-1), 1, generator=self._random)[:, 0]

    def _setting(self, name: str) -> float:
        """Return the experiment's value, or the checkpoint's if that lets samples differ, or 1."""
        chosen: float | None = getattr(self._network.settings, name)
        default: float | None = getattr(self._network.module.generation_config, name)
        if chosen is not None:
            return chosen
        return 1.0 if default is None or too_narrow(name, default) else default


class Decoder:
    """A continuous batch, which rows join and leave between steps.

    All rows' keys and values end at one column of tensors that have spare columns. A step writes
    one column, and a row that joins or leaves moves only its own states.
    """

    def __init__(self, network: Network, sampler: Sampler) -> None:
        self._network, self._sampler = network, sampler
        self.rows: list[Row] = []
        self._states: list[torch.Tensor] = []
        self._end = 0

    def clear(self) -> None:
        self.rows, self._states, self._end = [], [], 0

    def add(self, rows: Sequence[Row], read: Prefilled, expected: int) -> None:
        """Add the samples of one prompt, and write their first tokens.

        `expected` is how many rows there will be, once all that are being prefilled have joined.
        """
        length, held = read.prompt.length, len(self.rows)
        self._states = self._states or [state[:0] for state in read.states]
        if length > self._end or held + len(rows) > len(self._states[0]):
            self._lay_out(expected, length + _SPARE_COLUMNS)
        for state, own in zip(self._states, read.states, strict=True):
            state[held : held + len(rows), :, self._end - length : self._end] = own
        self._sampler.extend(rows, read.logits.expand(len(rows), -1))
        for row in rows:
            row.position = read.position
        self.rows += rows

    def remove(self, row: Row) -> None:
        """Take a row out of the batch, and move the last row into its place."""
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
        self._sampler.extend(rows, logits)

    def _lay_out(self, rows: int, columns: int) -> None:
        """Move the states to tensors of another size, a layer at a time to spare memory."""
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


def generate(network: Network, sampler: Sampler, rows: Sequence[Row]) -> None:
    """Write whole replies with transformers' `generate`, for prompts of one shape and one cap.

    The sampler still picks each token, so the checkpoint's other decoding options do not apply.
    """

    def force_our_tokens(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        ended = [bool(row.written) and row.written[-1] in network.stop_ids for row in rows]
        going = [at for at, over in enumerate(ended) if not over]
        sampler.extend([rows[at] for at in going], logits[going])
        tokens = torch.tensor([row.written[-1:] for row in rows], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, tokens, 0.0)

    network.module.generate(
        **stack_inputs(network, [row.prompt for row in rows]),
        logits_processor=LogitsProcessorList([force_our_tokens]),
        max_new_tokens=rows[0].prompt.max_reply,
        eos_token_id=sorted(network.stop_ids) or None,
        pad_token_id=network.pad_id,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
    )
