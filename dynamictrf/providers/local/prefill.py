"""Prefill: running prompts through the model, up to the first token of their replies."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import DynamicCache

from dynamictrf.providers.base import CallError, Fault, Message
from dynamictrf.providers.local.files import DEFAULT_MAX_TOKENS, text_only_message
from dynamictrf.providers.local.network import Network, Tokens
from dynamictrf.providers.local.vision import open_picture

_REMEMBERED_PROMPTS = 8
# The tokens that keep a device busy for one pass. Up to a sixteenth cost no more than one does.
_PASS_TOKENS = {"cpu": 512, "cuda": 8192}


@dataclass(frozen=True, eq=False)
class EncodedPrompt:
    """A message as model input: `tokens` where we embed it, or else the processor's `inputs`."""

    message: Message
    length: int
    max_reply: int  # in tokens
    tokens: Tokens | None
    inputs: dict[str, Any]

    @property
    def shape(self) -> str:
        """A value that is equal for prompts whose inputs can be stacked."""
        return str(
            [
                (name, tuple(value.shape[1:]) if torch.is_tensor(value) else id(self))
                for name, value in self.inputs.items()
                if not self.per_token(name)
            ]
        )

    def per_token(self, name: str) -> bool:
        """Return whether this input has one value for each token."""
        return getattr(self.inputs[name], "shape", None) == (1, self.length)


@dataclass(frozen=True)
class Prefilled:
    """A prompt that the model has been through."""

    prompt: EncodedPrompt
    states: list[torch.Tensor]  # each layer's keys, then its values
    logits: torch.Tensor  # for the reply's first token
    position: int | list[int]  # of its last token: Qwen-VL's have several axes


def prepare(network: Network, message: Message) -> EncodedPrompt:
    """Encode a message, or raise `CallError` if the model cannot take it."""
    name = network.settings.name
    if message.png is not None and not network.multimodal:
        raise CallError(Fault.SETUP, text_only_message(name))
    tokens, inputs = None, {}
    if network.takes_embeddings:
        tokens = network.tokenize(message.text, message.png)
    else:
        chat = network.chat(message.text, message.png is not None)
        inputs = network.processor(
            text=[chat],
            add_special_tokens=network.needs_special_tokens(chat),
            return_tensors="pt",
            **({"images": [open_picture(message.png, network.processor)]} if message.png else {}),
        )
    length = len(tokens.ids) if tokens else inputs["input_ids"].shape[1]
    if length >= network.context:
        raise CallError(
            Fault.PROMPT,
            f"The prompt has {length:,} tokens, and {name} reads at most {network.context:,}. "
            "Use smaller graphs or a shorter TRF.",
        )
    max_reply = min(network.settings.max_tokens or DEFAULT_MAX_TOKENS, network.context - length)
    return EncodedPrompt(message, length, max_reply, tokens, dict(inputs))


def stack_inputs(network: Network, prompts: Sequence[EncodedPrompt]) -> dict[str, Any]:
    """Stack the inputs of prompts of one `shape`, padded on the left.

    Nothing that the processor gives is left out: without `mm_token_type_ids`, Qwen-VL takes wrong
    positions and says nothing.
    """
    first, width = prompts[0], max(prompt.length for prompt in prompts)
    inputs = {}
    for name, value in first.inputs.items():
        values = [prompt.inputs[name] for prompt in prompts]
        if first.per_token(name):
            filler = network.pad_id if name == "input_ids" else 0
            values = [pad(each, (width - each.shape[1], 0), value=filler) for each in values]
        if torch.is_tensor(value):
            value = torch.cat(values).to(network.device)
            value = value.to(network.module.dtype) if value.is_floating_point() else value
        inputs[name] = value
    return inputs


def left_padding(lengths: Sequence[int], device: torch.device) -> torch.Tensor:
    """Return the attention mask of rows that are padded on the left."""
    to_the_end = torch.arange(max(lengths), 0, -1, device=device)
    return to_the_end <= torch.tensor(lengths, device=device)[:, None]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Return the length of the common prefix."""
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Prefiller:
    """Prefills prompts in batches, and reuses the prefixes of the most recent ones."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._pass_tokens = _PASS_TOKENS.get(network.device.type, _PASS_TOKENS["cpu"])
        self._worth_sharing = self._pass_tokens // 16
        self._recent: deque[Prefilled] = deque(maxlen=_REMEMBERED_PROMPTS)

    def read(self, prompts: Iterable[EncodedPrompt]) -> Iterator[tuple[EncodedPrompt, Prefilled]]:
        """Prefill each prompt. Those of like length share a forward pass."""
        group: list[EncodedPrompt] = []
        for prompt in sorted(prompts, key=lambda prompt: (prompt.shape, prompt.length)):
            if group and not self._joins(prompt, group):
                yield from zip(group, self._together(group), strict=True)
                group = []
            if read := self._from_recent(prompt):
                yield prompt, read
            else:
                group.append(prompt)
        if group:
            yield from zip(group, self._together(group), strict=True)

    def shrink(self) -> None:
        """Use less memory from now on."""
        self._recent.clear()
        self._pass_tokens //= 2

    def _joins(self, prompt: EncodedPrompt, group: list[EncodedPrompt]) -> bool:
        """Return whether the prompt should go through the model in this group's pass."""
        padded = (len(group) + 1) * prompt.length
        padding = padded - prompt.length - sum(other.length for other in group)
        return (
            prompt.shape == group[0].shape
            and padded <= self._pass_tokens
            and padding <= self._worth_sharing
            and not any(self._shared(prompt, other) for other in group)
        )

    def _shared(self, prompt: EncodedPrompt, other: EncodedPrompt) -> int:
        """Return how many tokens of `other` the prompt can reuse, or 0 if they are too few."""
        if prompt.message == other.message:
            return prompt.length
        if not (prompt.tokens and other.tokens):
            return 0
        length = shared_length(other.tokens.keys, prompt.tokens.keys[:-1])
        return length if length >= self._worth_sharing else 0

    def _from_recent(self, prompt: EncodedPrompt) -> Prefilled | None:
        """Prefill the prompt from a recent one's prefix, or return None if none has it."""
        earlier = max(self._recent, key=lambda r: self._shared(prompt, r.prompt), default=None)
        if earlier is None or not (shared := self._shared(prompt, earlier.prompt)):
            return None
        if shared == prompt.length:
            return earlier
        states = [state[:, :, :shared] for state in earlier.states]
        cache = DynamicCache(zip(states[::2], states[1::2], strict=True))
        return self._together([prompt], cache)[0]

    def _together(self, prompts: list[EncodedPrompt], cache: Any = None) -> list[Prefilled]:
        # With no config, sliding-window layers keep all their tokens, and only the mask slides.
        cache = DynamicCache() if cache is None else cache
        run = self._embedded if self._network.takes_embeddings else self._processed
        logits, positions = run(prompts, cache)
        states = [state for layer in cache.layers for state in (layer.keys, layer.values)]
        reads = []
        for at, prompt in enumerate(prompts):
            own = [state[at : at + 1, :, -prompt.length :].clone() for state in states]
            reads.append(Prefilled(prompt, own, logits[at], positions[at]))
        self._recent += reads
        return reads

    def _embedded(self, prompts: list[EncodedPrompt], cache: Any) -> tuple[torch.Tensor, list[Any]]:
        network, known = self._network, cache.get_seq_length()
        mask = left_padding([prompt.length for prompt in prompts], network.device)
        rows = [network.embed(prompt.tokens) for prompt in prompts if prompt.tokens]
        padded = torch.stack([pad(row, (0, 0, mask.shape[1] - len(row), 0)) for row in rows])
        output = network.module(
            inputs_embeds=padded[:, known:],
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, known:],
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        return output.logits[:, -1], [prompt.length - 1 for prompt in prompts]

    def _processed(
        self, prompts: list[EncodedPrompt], cache: Any
    ) -> tuple[torch.Tensor, list[Any]]:
        """Prefill by one step of `generate`, which knows a model's masks and positions."""
        network, seen = self._network, []

        def note(_module: object, _arguments: object, named: dict[str, Any], output: Any) -> None:
            positions = named["position_ids"][..., -1].movedim(-1, 0)
            seen.append((output.logits[:, -1], positions.tolist()))

        with network.module.register_forward_hook(note, with_kwargs=True):
            network.module.generate(
                **stack_inputs(network, prompts),
                cache=cache,
                cache_implementation=None,
                use_cache=True,
                max_new_tokens=1,
                do_sample=False,
                num_beams=1,
                pad_token_id=network.pad_id,
            )
        return seen[0]
