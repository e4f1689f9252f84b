"""Several samples in one pass of the model, with no padding and with shared beginnings run once.

The samples form a prefix tree. Each token attends only to its own sample's earlier tokens and has
the position that it has there, so the loss is exactly that of running the samples one by one.
Questions about one graph share its picture and description, which is most of their length.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import torch

from dynamictrf.reasoners.local.network import Network, Tokens
from dynamictrf.reasoners.local.reading import shared_length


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
    samples: list[TrainingSample] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)  # where each sample's tokens lie
    shared: list[int] = field(default_factory=list)  # how many of them an earlier sample put there
    length: int = 0

    def path_for(self, sample: TrainingSample) -> tuple[list[int], int]:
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


def packed(samples: Iterable[TrainingSample], limit: int) -> list[Pack]:
    """Packs of at most `limit` tokens, except that a longer sample has one to itself."""
    packs: list[Pack] = []
    for sample in samples:
        if not packs or packs[-1].path_for(sample)[0][-1] >= limit:
            packs.append(Pack())
        packs[-1].add(sample)
    return packs


class AnswerLoss(torch.nn.Module):
    """The summed next-token loss of a pack's answers. Prompts get neither loss nor logits."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.module = network, network.module

    def forward(self, pack: Pack) -> torch.Tensor:
        device = self.network.device
        rows, asked = [], []
        positions: list[int] = []
        for sample, path, shared in zip(pack.samples, pack.paths, pack.shared, strict=True):
            rows.append(self.network.embed(sample.inputs)[shared:])
            positions += range(shared, len(path))
            asked += path[-len(sample.answer) :]
        inputs = {"inputs_embeds": torch.cat(rows)[None]}
        if len(pack.samples) > 1:
            inputs["position_ids"] = torch.tensor([positions], device=device)
            inputs["attention_mask"] = _tree_mask(pack, rows[0].dtype).to(device)
        keep = torch.tensor(asked, device=device)
        logits = self.module(**inputs, use_cache=False, logits_to_keep=keep).logits[0]
        targets = torch.tensor([token for s in pack.samples for token in s.answer], device=device)
        return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")


def _tree_mask(pack: Pack, dtype: torch.dtype) -> torch.Tensor:
    visible = torch.zeros(pack.length, pack.length, dtype=torch.bool)
    for path in map(torch.tensor, pack.paths):
        visible[path[:, None], path] = True
    hidden = ~visible.tril()
    return (hidden.to(dtype) * torch.finfo(dtype).min)[None, None]
