"""The whole experiment, and reading it from its file."""

import os
import re
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dynamictrf.errors import UserError, unknown
from dynamictrf.plugins.calls import installed, is_file
from dynamictrf.plugins.tables import Tables
from dynamictrf.readers.question_files import has_own_questions
from dynamictrf.readers.text import read_text
from dynamictrf.settings.model import Model
from dynamictrf.settings.moves import Home, Sightings
from dynamictrf.settings.operations import Alerts, Cluster, Pools, Schedule
from dynamictrf.settings.questions import MOST_SAMPLES, OWN_TRFS, Evaluation, QuestionSet
from dynamictrf.settings.router import ROUTERS, RouterSettings
from dynamictrf.settings.section import Location, Section, beside_the_file, limited
from dynamictrf.trfs.computed import DIRECT, showing_the_graph
from dynamictrf.trfs.names import PAPER_TRFS, parse_trf
from dynamictrf.trfs.pictures.source import PICTURES_VERSION

_ADAPTIVE_CALLS = 5600


def _routes(names: list[str]) -> list[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name!r} is listed twice.")
    if names == [DIRECT]:
        raise ValueError(f'"{DIRECT}" may decline, so it needs another route. Add "triples".')
    return names


def _plugin(name: str, info: ValidationInfo) -> str:
    return beside_the_file(name, info) if is_file(name) else name


def _folder_name(name: str) -> str:
    """Check a name, and normalise its accents so that it has one ledger however it is typed."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w. -]{0,99}", name):
        raise ValueError(
            f"{name!r} cannot name a folder and a deployment. Use up to 100 letters, digits, "
            "spaces, dots and dashes, starting with a letter or digit."
        )
    return name


class Probe(Section):
    questions: QuestionSet = QuestionSet()
    trfs: Annotated[list[str], AfterValidator(_routes)] = Field(list(PAPER_TRFS), min_length=1)
    k: Annotated[int, limited(MOST_SAMPLES)] = Field(
        3, gt=0, description="Samples of each question in each TRF."
    )
    shard_size: Annotated[int, limited(1_000_000)] = Field(
        800, gt=0, description="Calls a shard, rounded to whole questions."
    )
    draw_timeout_s: Annotated[float, limited(86_400)] = Field(60, gt=0)
    pictures_version: int | None = Field(
        None, ge=1, le=PICTURES_VERSION, description="Default: the one that it started with."
    )
    plan: Literal["full", "adaptive"] = "full"
    calls: Annotated[int | None, limited(10**9)] = Field(
        None, gt=0, description="The most that an adaptive plan asks."
    )
    start_from: Location | None = Field(None, description="Another model's experiment file.")

    @property
    def adaptive(self) -> bool:
        return self.plan == "adaptive"

    @property
    def most_calls(self) -> int:
        return self.calls or _ADAPTIVE_CALLS

    @model_validator(mode="after")
    def _trfs_for_own_questions(self) -> Self:
        if "trfs" not in self.model_fields_set and (file := self.questions.file):
            with suppress(UserError, OSError):  # Whatever needs the questions says what is wrong.
                if has_own_questions(Path(file), most=1000):
                    object.__setattr__(self, "trfs", list(OWN_TRFS))
        return self

    @model_validator(mode="after")
    def _only_for_an_adaptive_plan(self) -> Self:
        for name in ("calls", "start_from"):
            if getattr(self, name) is not None and not self.adaptive:
                raise ValueError(f'{name} needs plan = "adaptive". Set that, or leave it out.')
        return self


class Experiment(Section):
    name: Annotated[str, AfterValidator(_folder_name)] = "experiment"
    named_after: str | None = Field(None, description="Set to its file, if that gives no name.")
    store: Location = Field("store", validate_default=True, description="A folder or s3:// URL.")
    prompts: Location | None = Field(None, description="A file that replaces the prompt wording.")
    plugins: list[Annotated[str, AfterValidator(_plugin)]] = Field(
        [], description="Python files or modules with more tasks, text forms or graph families."
    )
    plugin_digests: dict[str, str] = Field({}, description="Set by `deploy`, for workers to check.")
    model: Model
    probe: Probe = Probe()
    router: RouterSettings = RouterSettings()
    evaluation: Evaluation = Evaluation()
    schedule: Schedule | None = None
    pools: Pools = Pools()
    cluster: Cluster | None = None
    alerts: Alerts | None = None

    @model_validator(mode="before")
    @classmethod
    def _keys_in_their_tables(cls, data: Any) -> Any:
        """Name the right table for a key that stands under the wrong heading."""
        tables: dict[str, type[Section]] = {
            "model": Model,
            "probe": Probe,
            "router": RouterSettings,
            "evaluation": Evaluation,
        }
        homes = {f"under [{name}]": table.model_fields for name, table in tables.items()}
        homes["above the first [table]"] = cls.model_fields
        for name, table in tables.items() if isinstance(data, dict) else ():
            for key in data[name] if isinstance(data.get(name), dict) else ():
                places = [place for place, fields in homes.items() if key in fields]
                if places and key not in table.model_fields:
                    raise ValueError(f"{key!r} belongs {' or '.join(places)}, not under [{name}].")
        return data

    @field_validator("plugins", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _known_names(self, info: ValidationInfo) -> Self:
        """Refuse unknown TRFs, tasks and families. With plug-ins, that waits for first use."""
        later = self.plugins or self.plugin_digests or (info.context or {}).get("stored")
        if not later and (fault := self.unknown_name(Tables.built_in())) and not installed():
            raise ValueError(fault)
        return self

    def unknown_name(self, tables: Tables) -> str | None:
        """Describe the first TRF, task or family that `tables` lacks, if there is one."""
        for trf in showing_the_graph(self.probe.trfs):
            try:
                parse_trf(trf, tuple(tables.texts))
            except UserError as error:
                return f"probe.trfs: {error}"
        sets = [("probe", self.probe.questions)]
        for table, spec in sets + [("evaluation", spec) for spec in self.evaluation.questions]:
            # A file's own questions have any label as their task.
            for key, kind, names, known in (
                ("tasks", "task", None if spec.file else spec.tasks, tables.problems),
                ("families", "family", spec.families, tables.families),
            ):
                for name in names or ():
                    if name not in known:
                        return f"{table}.questions.{key}: {unknown(kind, name, known)}"
        return None

    @model_validator(mode="after")
    def _a_router_that_the_plan_serves(self) -> Self:
        kind = self.router.kind
        if self.probe.adaptive and kind in ROUTERS and ROUTERS[kind].full_grid:
            raise ValueError(
                f'router.kind = "{kind}" needs the full grid: every question in every TRF. '
                'Set probe.plan = "full", or router.kind = "auto".'
            )
        return self

    @model_validator(mode="after")
    def _times_where_needed(self) -> Self:
        if self.router.tokens == "seconds" and self.model.batch:
            raise ValueError(
                'router.tokens = "seconds" needs timed replies, and a batch has none. '
                "Leave out model.batch, or count tokens."
            )
        if self.router.tokens == "seconds" and self.model.local and self.model.concurrency > 1:
            raise ValueError(
                'router.tokens = "seconds" would count the time that a local model\'s calls wait '
                "for each other. Set model.concurrency = 1, or count tokens."
            )
        return self

    @model_validator(mode="after")
    def _prices_where_needed(self) -> Self:
        if self.router.tokens == "cost" and not self.model.cost(0, 1):
            raise ValueError('router.tokens = "cost" needs model.price_in and model.price_out.')
        run_budget = self.schedule and self.schedule.budget_usd is not None
        if run_budget and not (self.model.priced and self.model.max_tokens):
            raise ValueError(
                "schedule.budget_usd needs model.price_in, model.price_out and model.max_tokens."
            )
        return self


def load_experiment(path: str | Path) -> Experiment:
    """Read and check an experiment file. Its paths are relative to it; its name is the default."""
    return read_experiment(Path(path))


def read_experiment(path: Path, *, stored: bool = False) -> Experiment:
    """Read an experiment file. With `stored`, it may use names from an uninstalled plug-in."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Write one with: dynamictrf init {path}")
    experiment = _parse(path, stored)
    _refuse_a_store_left_behind(path, experiment)
    return experiment


def experiments_in(folder: Path) -> dict[str, Experiment]:
    """Read the experiment files in a folder, by name. Other TOML files are passed over."""
    found = {}
    for file in folder.glob("*.toml"):
        with suppress(UserError, OSError):
            experiment = _parse(file, stored=True)
            found[experiment.name] = experiment
    return found


def _refuse_a_store_left_behind(path: Path, experiment: Experiment) -> None:
    """Raise `UserError` if the file seems to have been moved away from its store.

    It would buy everything again under a fresh cap. The old store is looked for where the file was
    last read, and else in the working folder and in those above the file.
    """
    name, model = experiment.name, experiment.model
    folder, store = path.resolve().parent, Path(experiment.store)
    if not store.is_absolute():  # It is on S3.
        return
    seen = Sightings(path, f"{model.name} {model.address}", Home(name, str(folder), str(store)))
    homes = [home for home in seen.earlier() if home.store != str(store)]
    in_use = os.path.isdir(store / "experiments")  # noqa: PTH112
    fresh = store / "experiments" / name if in_use else store
    if store.is_relative_to(folder) and not store.exists():
        inside = store.relative_to(folder)
        homes += (Home(name, str(f), str(f / inside)) for f in (Path.cwd(), *folder.parents))
    for old in () if not homes or fresh.exists() else homes:
        spent = os.path.isdir(Path(old.store, "experiments", old.name, "ledger"))  # noqa: PTH112
        if spent and old.name not in experiments_in(Path(old.folder)):
            raise UserError(
                f"{path} seems to have moved away from its store, {old.store}, which holds the "
                f"replies and the spending of {old.name}.\nMove that folder to {store}, or name it "
                f"in `store`. To start afresh instead, make the empty folder {fresh}."
            )
    seen.record()


def _parse(path: Path, stored: bool) -> Experiment:
    text = read_text(path)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.{_toml_hint(text, error)}") from None
    if "name" not in data:
        data["name"] = name_of_file(path)
        data["named_after"] = str(path.absolute())
    try:
        return Experiment.model_validate(
            data, context={"folder": path.resolve().parent, "stored": stored}
        )
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None


def name_of_file(path: Path) -> str:
    """Make an experiment's name from its file's name."""
    return re.sub(r"[^\w. -]|^\W", "_", unicodedata.normalize("NFC", path.stem))


def explain(error: ValidationError) -> str:
    """Describe each invalid setting on a line that starts with its name."""
    lines = []
    for fault in error.errors():
        place = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            reason = "This setting is required."
        elif "key" in place or isinstance(fault["input"], dict | list):
            reason = f"{fault['msg']}."
        else:
            reason = f"{fault['msg']}, not {fault['input']!r}."
        lines.append(f"{place}: {reason}" if place else reason)
    return "\n".join(lines)


def _toml_hint(text: str, error: Exception) -> str:
    place = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if re.search("[“”‘’]", line):
        return ' Replace the curly quotes with straight ones (").'
    if "\u00a0" in line:
        return " Replace the non-breaking spaces with plain ones."
    if "\\" in line:
        return " Put a path with backslashes in single quotes."
    if re.search(r"=\s*\d+,\d", line):
        return " Write numbers with a decimal point and no thousands separator."
    return ""
