"""An experiment's work pools and deployments. Deploying again updates them."""

from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect.workers.utilities import get_default_base_job_template_for_infrastructure_type

from dynamictrf.errors import UserError
from dynamictrf.flows.evaluate import evaluate
from dynamictrf.flows.probe import probe
from dynamictrf.flows.rebuild import rebuild
from dynamictrf.flows.train import train
from dynamictrf.settings import Experiment

_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def deploy_experiment(experiment: Experiment) -> dict[str, str]:
    """Return each deployment's pool, by the deployment's name."""
    pools, schedule = experiment.pools, _schedule(experiment)
    ensure_pool(pools.cpu, pools.cpu_type)
    ensure_pool(pools.gpu, pools.gpu_type)
    # The evaluation calls the model too, so it goes where the model can run.
    calling = pools.gpu if pools.probe_on_gpu else pools.cpu
    parameters = {"experiment": experiment.model_dump(mode="json")}
    places: dict[Flow[..., Any], str] = {probe: calling, train: pools.gpu, evaluate: calling}
    deployed = {
        deploy_flow(flow, experiment.name, pool, parameters): pool for flow, pool in places.items()
    }
    # Last, because its schedule may fire at once.
    name = deploy_flow(rebuild, experiment.name, pools.cpu, parameters, schedule, exclusive=True)
    return {name: pools.cpu} | deployed


def deploy_flow(
    flow: Flow[..., Any],
    name: str,
    pool: str,
    parameters: dict[str, Any],
    schedule: Schedule | None = None,
    *,
    exclusive: bool = False,
) -> str:
    """An exclusive deployment cancels a run that falls due while another is going."""
    ensure_pool(pool)
    one_at_a_time = ConcurrencyLimitConfig(
        limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
    )
    RunnerDeployment.from_flow(
        flow,
        name,
        schedules=[schedule] if schedule else [],
        concurrency_limit=one_at_a_time if exclusive else None,
        parameters=parameters,
        tags=["dynamictrf"],
        work_pool_name=pool,
        job_variables={"env": _NO_TELEMETRY},
        entrypoint_type=EntrypointType.MODULE_PATH,
    ).apply()
    return f"{flow.name}/{name}"


def ensure_pool(name: str, kind: str | None = None) -> None:
    """Create the pool if it is missing. One that exists keeps its settings."""
    with get_client(sync_client=True) as client:
        try:
            found = client.read_work_pool(name).type
        except ObjectNotFound:
            found = kind or "process"
            template = run_coro_as_sync(
                get_default_base_job_template_for_infrastructure_type(found)
            )
            if template is None:
                raise UserError(
                    f"Prefect knows no work pool type {found!r}. Correct it under [pools], or "
                    "install its integration, such as prefect-kubernetes."
                ) from None
            client.create_work_pool(
                WorkPoolCreate(name=name, type=found, base_job_template=template)
            )
    if kind not in (None, found):
        raise UserError(
            f"The work pool {name} exists with type {found!r}, and not {kind!r}. "
            "Set that type under [pools], or name another pool."
        )


def _schedule(experiment: Experiment) -> Schedule | None:
    if (schedule := experiment.schedule) is None:
        return None
    try:
        return Cron(schedule.cron, timezone=schedule.timezone)
    except ValueError:
        raise UserError(
            f'schedule.cron = {schedule.cron!r} is not a cron line, such as "0 3 * * 1".'
        ) from None
