"""Several samples in one pass of the model, with shared beginnings run once.

Samples that begin alike form a prefix tree, which is one row of the pass. Each token attends only
to its own sample's earlier tokens and has the position that it has there, so the loss is exactly
that of running the samples one by one. Questions about one graph share its picture and
description, which is most of their length.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch.nn.utils.rnn import pad_sequence

from dynamictrf.providers.local.network import Network, Tokens
from dynamictrf.providers.local.prefill import shared_length

_LONGEST_TREE = 2048  # Past this, attention over the row eats the gain.


@dataclass(frozen=True)
class TrainingSample:
    """A prompt, and the answer's tokens up to and including the end of the turn."""

    prompt: Tokens
    answer: tuple[int, ...]

    @property
    def inputs(self) -> Tokens:
        return replace(self.prompt, ids=self.prompt.ids + self.answer[:-1])


@dataclass
class Pack:
    """One row of a forward pass, which holds several samples as a prefix tree."""

    samples: list[TrainingSample] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)  # where each sample's tokens lie
    shared: list[int] = field(default_factory=list)  # how many of them an earlier sample put there
    length: int = 0

    def path_for(self, sample: TrainingSample) -> tuple[list[int], int]:
        """Return where a sample's tokens would lie in the row, and how many are there already."""
        keys = sample.inputs.keys
        earlier = zip(self.samples, self.paths, strict=True)
        beginnings = (path[: shared_length(other.inputs.keys, keys)] for other, path in earlier)
        shared = max(beginnings, key=len, default=[])
        return [*shared, *range(self.length, self.length + len(keys) - len(shared))], len(shared)

    def add(self, sample: TrainingSample) -> None:
        path, shared = self.path_for(sample)
        self.samples.append(sample)
        self.paths.append(path)
        self.shared.append(shared)
        self.length += len(path) - shared


def passes(samples: Iterable[TrainingSample], limit: int, *, trees: bool) -> list[list[Pack]]:
    """Group samples into forward passes of at most `limit` tokens, padding included.

    A sample that is longer gets a pass to itself. Samples share a row only if `trees` is set.
    """
    rows = _packed(samples, min(limit, _LONGEST_TREE) if trees else 0)
    found: list[list[Pack]] = []
    for row in sorted(rows, key=lambda row: -row.length):
        if found:
            joined = [*found[-1], row]
            padded = len(joined) * joined[0].length
            if padded <= limit and padded - sum(each.length for each in joined) <= limit // 8:
                found[-1] = joined
                continue
        found.append([row])
    return found


def _packed(samples: Iterable[TrainingSample], limit: int) -> list[Pack]:
    """Pack samples into rows. One joins the last row if that holds a quarter of its tokens."""
    packs = [Pack()]
    for sample in samples:
        path, shared = packs[-1].path_for(sample)
        if packs[-1].samples and (4 * shared < len(path) or path[-1] >= limit):
            packs.append(Pack())
        packs[-1].add(sample)
    return packs


class AnswerLoss(torch.nn.Module):
    """The summed next-token loss of a pass's answers. Prompts get neither loss nor logits."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.module = network, network.module

    def forward(self, packs: Sequence[Pack]) -> torch.Tensor:
        """Run one pass. Padding is on the right, where no real token attends to it."""
        device = self.network.device
        rows = pad_sequence(list(map(self._embed, packs)), batch_first=True)
        inputs, width = {"inputs_embeds": rows}, rows.shape[1]
        if any(len(pack.samples) > 1 for pack in packs):
            places = pad_sequence(list(map(_positions, packs)), batch_first=True)
            masks = torch.stack([_tree_mask(pack, width, rows.dtype) for pack in packs])
            inputs |= {"position_ids": places.to(device), "attention_mask": masks.to(device)}
        asked: list[int] = []
        targets: list[int] = []
        for row, pack in enumerate(packs):
            for sample, path in zip(pack.samples, pack.paths, strict=True):
                asked += [row * width + at for at in path[-len(sample.answer) :]]
                targets += sample.answer
        keep, right = torch.tensor([asked, targets], device=device)
        # `logits_to_keep` would take the same places of every row.
        with self.module.get_output_embeddings().register_forward_pre_hook(
            lambda _, given: given[0].flatten(0, 1)[keep][None]
        ):
            logits = self.module(**inputs, use_cache=False).logits[0]
        return torch.nn.functional.cross_entropy(logits.float(), right, reduction="sum")

    def _embed(self, pack: Pack) -> torch.Tensor:
        parts = zip(pack.samples, pack.shared, strict=True)
        return torch.cat([self.network.embed(sample.inputs)[shared:] for sample, shared in parts])


def _positions(pack: Pack) -> torch.Tensor:
    parts = zip(pack.shared, pack.paths, strict=True)
    return torch.cat([torch.arange(shared, len(path)) for shared, path in parts])


def _tree_mask(pack: Pack, width: int, dtype: torch.dtype) -> torch.Tensor:
    """Return the additive mask that lets each token see only its own sample's earlier ones."""
    visible = torch.eye(width, dtype=torch.bool)
    for path in map(torch.tensor, pack.paths):
        visible[path[:, None], path] = True
    hidden = ~visible.tril()
    return (hidden.to(dtype) * torch.finfo(dtype).min)[None]
