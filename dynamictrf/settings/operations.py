"""`[schedule]`, `[pools]`, `[cluster]` and `[alerts]`: when and where it runs, and who is told."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from dynamictrf.settings.section import Section, limited

GPU_POOL_VARIABLE = "DYNAMICTRF_GPU_POOL"  # is set in the jobs that are meant to use a GPU


class Schedule(Section):
    """When a deployed rebuild runs, what it asks, and each run's cap."""

    cron: str
    timezone: str = "UTC"
    mode: Literal["fill", "grow", "refresh"] = "fill"
    grow_by: Annotated[int, limited(100_000)] = Field(
        20, gt=0, description="Fresh questions a task, in each growing run."
    )
    budget_usd: Annotated[float | None, limited(10**12)] = Field(
        None, ge=0, description="For one run."
    )
    max_calls: Annotated[int | None, limited(10**12)] = Field(
        None, ge=0, description="For one run."
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Zurich.") from None
        return zone


class Pools(Section):
    """The Prefect work pools that run the stages, and what their containers need."""

    cpu: str = "dynamictrf-cpu"
    gpu: str = "dynamictrf-gpu"
    cpu_type: str = "process"
    gpu_type: str = "process"
    probe_on_gpu: bool = Field(False, description="Run a local model's calls on the GPU pool.")
    wait_s: Annotated[float, limited(10**7)] = Field(
        6 * 3600, gt=0, description="How long a stage may wait for a worker."
    )

    image: str | None = Field(None, description="What Docker and Kubernetes pools run.")
    gpu_image: str | None = Field(None, description="For the GPU pool. Default: image.")
    gpus: Annotated[int, limited(64)] = Field(1, ge=0, description="For a job of the GPU pool.")
    secret: str | None = Field(None, description="A Kubernetes Secret with the jobs' variables.")
    mounts: dict[str, str] = Field({}, description="Each folder's Docker source or volume claim.")

    @field_validator("image", "gpu_image")
    @classmethod
    def _an_image(cls, image: str | None) -> str | None:
        if image is not None and ("://" in image or not re.fullmatch(r"\w[\w.:/@-]*", image, re.A)):
            raise ValueError("It must look like registry.example.com/dynamictrf:1.")
        return image

    @field_validator("secret")
    @classmethod
    def _a_name_and_not_a_key(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"(?!sk-)[a-z0-9][a-z0-9.-]{0,252}", name):
            raise ValueError("This is the name of a Kubernetes Secret, and not the key itself.")
        return name

    @field_validator("mounts")
    @classmethod
    def _absolute_folders(cls, mounts: dict[str, str]) -> dict[str, str]:
        for folder, source in mounts.items():
            if not folder.startswith("/") or not re.fullmatch(r"[\w/][^:{}]*", source):
                raise ValueError(
                    "Give each absolute folder its source, as in "
                    '{ "/srv/acme" = "/srv/acme" } or { "/srv/acme" = "acme-claim" }.'
                )
        return {str(PurePosixPath(folder)): source for folder, source in mounts.items()}


class Cluster(Section):
    """A Dask cluster whose workers send the shards."""

    address: str = Field(description="A Dask scheduler, such as tcp://127.0.0.1:8786.")
    shards: Annotated[int, limited(10_000)] = Field(4, gt=0, description="Shards that run at once.")


class Alerts(Section):
    """Where alerts are sent."""

    block: str = Field(description="A Prefect notification block: NAME, or TYPE/NAME.")

    @field_validator("block")
    @classmethod
    def _a_name_and_not_an_address(cls, name: str) -> str:
        if not re.fullmatch(r"([a-z0-9-]+/)?[a-z0-9-]+", name):
            raise ValueError(
                "This is the name of a Prefect notification block, in lower-case letters, digits "
                "and dashes. The address goes in the block."
            )
        return name
