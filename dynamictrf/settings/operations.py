"""`[schedule]`, `[pools]` and `[cluster]`: when and where an experiment runs."""

from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from dynamictrf.settings.section import Section


class Schedule(Section):
    cron: str
    timezone: str = "UTC"
    mode: Literal["fill", "grow", "refresh"] = "fill"
    grow_by: int = Field(20, gt=0, description="Fresh questions a task, in each growing run.")
    budget_usd: float | None = Field(None, ge=0, description="For one run.")
    max_calls: int | None = Field(None, ge=0, description="For one run.")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Zurich.") from None
        return zone


class Pools(Section):
    cpu: str = "dynamictrf-cpu"
    gpu: str = "dynamictrf-gpu"
    cpu_type: str = "process"
    gpu_type: str = "process"
    probe_on_gpu: bool = Field(False, description="Run a local model's calls on the GPU pool.")
    wait_s: float = Field(6 * 3600, gt=0, description="How long a stage may wait for a worker.")


class Cluster(Section):
    address: str = Field(description="A Dask scheduler, such as tcp://127.0.0.1:8786.")
    shards: int = Field(4, gt=0, description="Shards that run at once.")
