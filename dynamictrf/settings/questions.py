"""The questions of an experiment: a set, the sizes on offer, and `[evaluation]`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from dynamictrf.errors import UserError, unknown
from dynamictrf.graph.bounds import (
    CONTEXT_TOKENS,
    FEWEST_TOKENS,
    MAX_EDGES,
    MOST_EDGES,
    MOST_HOPS,
    Bounds,
    Select,
)
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.readers.graphs import ReadOptions
from dynamictrf.readers.own_questions import OwnOptions
from dynamictrf.settings.section import Location, Section, limited
from dynamictrf.trfs.computed import COMPUTED
from dynamictrf.trfs.names import PAPER_TRFS, WIDE

DEFAULT_PER_TASK = 20
MOST_PER_TASK, MOST_SAMPLES = 100_000, 1000
HELD_OUT = 0.3
OWN_TRFS = ("dot", "neato", "triples", "yaml", "turtle", "cypher", f"triples{WIDE}", *COMPUTED)

_GENERATED_ONLY = ("families", "sample_from", "directed")
# What the rows of a file of own questions do not say themselves.
LEARNED_ONLY = ("context_tokens", "tokenizer", "aliases")
OWN_ONLY = ("graph", "select", "hops", "max_edges", "attributes", "read", *LEARNED_ONLY)
BASELINES = ("plain", "cot", "bag", "algorithmic", "graphdpr", "gita")


class QuestionSet(Section):
    """Where questions come from: a generator, or a file."""

    name: str | None = None
    file: Location | None = None
    per_task: Annotated[int | None, limited(MOST_PER_TASK)] = Field(
        None, gt=0, description="Default: 20, or all of a file."
    )
    nodes: tuple[int, int] | None = Field(None, description="Default: 3 to 30, or all of a file.")
    seed: Annotated[int | None, limited(2**63 - 1, -(2**63))] = Field(
        None, description="Default: 0; for evaluation, the probe's + 1."
    )
    tasks: list[str] | None = Field(None, min_length=1)
    families: list[str] | None = Field(
        None, min_length=1, description="They take turns. Default: erdos_renyi."
    )
    sample_from: Location | None = Field(None, description="A graph file to take samples of.")
    directed: bool | None = Field(None, description="Generate graphs with one-way edges.")
    graph: Location | None = Field(None, description="For own questions that name no graph.")
    select: Select | None = Field(None, description="Default: the one that it started with.")
    hops: int | None = Field(
        None, ge=1, le=MOST_HOPS, description="Default: 3; a neighbourhood, 2."
    )
    max_edges: int | None = Field(None, ge=2, le=MOST_EDGES, description=f"Default: {MAX_EDGES}.")
    context_tokens: int | None = Field(
        None, ge=FEWEST_TOKENS, description=f"The most in a part. Default: {CONTEXT_TOKENS}."
    )
    tokenizer: Location | None = Field(None, description="A tokenizer.json that counts them.")
    aliases: Location | None = Field(None, description="A table of nodes and their other names.")
    attributes: list[str] | None = Field(None, description="The node attributes to show.")
    read: dict[str, bool | str] | None = Field(None, description="Flags for reading graph files.")

    def own_options(self, select: Select) -> OwnOptions:
        """Return what its rows do not say themselves. `select` is the experiment's own."""
        graph, tokenizer, aliases = (
            Path(path) if path else None for path in (self.graph, self.tokenizer, self.aliases)
        )
        bounds = Bounds(self.select or select).given(
            hops=self.hops,
            max_edges=self.max_edges,
            context_tokens=self.context_tokens,
            attributes=self.attributes,
            tokenizer=tokenizer,
        )
        flags: dict[str, Any] = self.read or {}
        return OwnOptions(graph, bounds, ReadOptions(**flags), aliases, bounds.select != "learned")

    @field_validator("attributes", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("read")
    @classmethod
    def _known_flags(cls, flags: dict[str, Any] | None) -> dict[str, Any] | None:
        types = get_type_hints(ReadOptions)
        for name, value in (flags or {}).items():
            if name not in types:
                raise ValueError(unknown("flag", name, types))
            if not isinstance(value, types[name]):
                wanted = "text in quotes" if isinstance(value, bool) else "true or false"
                raise ValueError(f"{name} must be {wanted}.")
        try:
            ReadOptions(**flags or {})
        except UserError as error:
            raise ValueError(str(error)) from None
        return flags

    @model_validator(mode="after")
    def _ordered_sizes(self) -> Self:
        if self.nodes and not 3 <= self.nodes[0] <= self.nodes[1]:
            raise ValueError(f"nodes = {list(self.nodes)} must be [least, most], from 3 upward.")
        return self

    @model_validator(mode="after")
    def _generated_or_read(self) -> Self:
        for key in _GENERATED_ONLY:
            if self.file and getattr(self, key):
                raise ValueError(
                    f"{key} is for generated questions. Those of a file keep their own graphs, "
                    "so leave it out."
                    + " For a graph file, write: read = { directed = true }"
                    * (key == "directed")
                )
        for key in OWN_ONLY:
            if not self.file and getattr(self, key) is not None:
                raise ValueError(f'{key} is for your own questions. Add: file = "questions.csv"')
        return self

    @model_serializer(mode="wrap")
    def _without_unset_additions(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Leave out the newer settings that are unset, so that stored digests still match."""
        added = (*_GENERATED_ONLY, *OWN_ONLY)
        return {k: v for k, v in dump(self).items() if v is not None or k not in added}


@dataclass(frozen=True)
class ProbeSize:
    """One of the sizes that `init --plan` offers."""

    per_task: int
    k: int
    evaluation_per_task: int
    evaluation_k: int
    note: str
    most_calls: int | None = None  # of an adaptive plan, whose pool `per_task` is

    @property
    def kind(self) -> str:
        return "full" if self.most_calls is None else "adaptive"

    def calls(self, cells: int = len(PROBE_TASKS) * len(PAPER_TRFS)) -> int:
        """Count the probe's calls, given its number of pairs of a task and a TRF."""
        grid = self.per_task * self.k * cells
        return min(grid, self.most_calls or grid)


PLANS = {
    "thrifty": ProbeSize(1000, 1, 100, 1, "About as good a router as the paper's.", 5600),
    "paper": ProbeSize(1000, 10, 100, 3, "The paper's exhaustive probe."),
}
# With their evaluations, these need no cap.
FIRST_PLANS = {
    "starter": ProbeSize(500, 1, 50, 1, "The thrifty plan, stopped early.", 2200),
    "small": ProbeSize(20, 3, 29, 1, "Every TRF on a few questions."),
}


def _known_baseline(name: str) -> str:
    if name not in BASELINES:
        raise ValueError(unknown("baseline", name, BASELINES))
    return name


_DEFAULT_SETS = [QuestionSet(per_task=9)]


class Evaluation(Section):
    questions: list[QuestionSet] = Field(_DEFAULT_SETS, min_length=1)
    held_out: float | None = Field(
        None,
        gt=0,
        lt=1,
        description=f"The share of the own questions. Default: {HELD_OUT}.",
    )
    no_graph: bool = Field(True, description="Ask own questions without their graph, too.")
    neighbourhood: bool = Field(True, description="Ask them with the plain neighbourhood, too.")
    k: Annotated[int, limited(MOST_SAMPLES)] = Field(3, gt=0)
    mode: Literal["all", "routed"] = Field("all", description="routed: ask only chosen TRFs.")
    baselines: list[Annotated[str, AfterValidator(_known_baseline)]] = Field(
        [], description=f"Any of: {', '.join(BASELINES)}."
    )
    transfer_from: list[Location] = Field([], description="Other models' experiment files.")
    retrain_encoder: bool = Field(False, description="Train the encoder anew for each alpha.")

    @property
    def names_no_set(self) -> bool:
        """Whether the file leaves the choice of evaluation questions to the default."""
        return self.held_out is not None and self.questions == _DEFAULT_SETS

    @model_validator(mode="before")
    @classmethod
    def _held_out_by_default(cls, data: Any) -> Any:
        """Set `held_out` if no questions are named, so that this survives being sent as JSON."""
        unnamed = isinstance(data, dict) and "questions" not in data
        return {"held_out": HELD_OUT} | data if unnamed else data

    @field_validator("questions", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict | QuestionSet) else value

    @field_validator("baselines", "transfer_from")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))
