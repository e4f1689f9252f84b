"""Reading each prompt once, and decoding the samples of many prompts side by side."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.functional import pad
from transformers import DynamicCache, TopPLogitsWarper

from dynamictrf.reasoners.base import CallError, Fault, Message
from dynamictrf.reasoners.local_files import DEFAULT_MAX_TOKENS
from dynamictrf.reasoners.local_network import Network, Tokens
from dynamictrf.reasoners.local_vision import open_picture

_REMEMBERED_PROMPTS = 8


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
