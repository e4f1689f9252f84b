"""Holding a local model's reply to a JSON schema, with llguidance."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from dynamictrf.providers.base import CallError, Fault
from dynamictrf.providers.local.network import Network

if TYPE_CHECKING:  # It is imported at the first schema, since only structured output needs it.
    from llguidance import LLMatcher, LLTokenizer

# A fixed layout, since a small model that may write any white space can do so until its cap.
_LAYOUT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_THOUGHT_END = "</think>"


class Constraint:
    """The tokens that one reply may take next. It is free until its thought, if any, has ended."""

    def __init__(self, matcher: "LLMatcher", tokenizer: Any, *, thinks: bool) -> None:
        self._matcher, self._tokenizer, self._thinks = matcher, tokenizer, thinks
        self._thinking = thinks

    def restrict(self, logits: torch.Tensor) -> None:
        """Rule out, in place, the tokens that would break the schema."""
        if not self._thinking:
            bias = bytearray(self._matcher.compute_logit_bias())
            allowed = torch.frombuffer(bias, dtype=torch.uint8)[: len(logits)]
            logits.masked_fill_(allowed.to(logits.device) == 0, -torch.inf)

    def advance(self, written: list[int]) -> None:
        """Take note of the last of the tokens that the reply has so far."""
        if self._thinking:
            tail = self._tokenizer.decode(written[-len(_THOUGHT_END) :])
            self._thinking = _THOUGHT_END not in tail
        elif not self._matcher.is_stopped():
            self._matcher.consume_token(written[-1])

    def reset(self) -> None:
        self._matcher.reset()
        self._thinking = self._thinks


class SchemaCompiler:
    """Makes constraints in one model's vocabulary."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def constraint(self, schema: str) -> Constraint:
        """Return a fresh constraint for one reply, or raise `CallError`."""
        network = self._network
        try:
            from llguidance import LLMatcher

            grammar = LLMatcher.grammar_from_json_schema(schema, defaults=_LAYOUT)
            matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except (ImportError, ValueError) as error:
            raise CallError(
                Fault.SETUP,
                f"{network.settings.name} cannot answer by JSON schema: {str(error)[:200]}\n"
                "Set model.structured = false.",
            ) from None
        thinks = network.chat("", with_picture=False).rstrip().endswith("<think>")
        return Constraint(matcher, network.tokenizer, thinks=thinks)

    @cached_property
    def _vocabulary(self) -> "LLTokenizer":
        from llguidance.hf import from_tokenizer

        network = self._network
        size = max(len(network.tokenizer), network.module.config.get_text_config().vocab_size)
        return from_tokenizer(network.tokenizer, size, sorted(network.stop_ids))
