"""An experiment's work pools and deployments. Deploying again updates them."""

from contextlib import suppress
from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.client.schemas.objects import (
    ConcurrencyLimitConfig,
    ConcurrencyLimitStrategy,
    WorkPool,
)
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect.workers.utilities import get_default_base_job_template_for_infrastructure_type

from dynamictrf.console import notice
from dynamictrf.deployments.automations import HEARTBEAT_S, deploy_automations
from dynamictrf.deployments.containers import job_variables, with_our_variables
from dynamictrf.errors import UserError
from dynamictrf.flows.alerts import find_block
from dynamictrf.flows.evaluate import evaluate
from dynamictrf.flows.probe import probe
from dynamictrf.flows.rebuild import rebuild
from dynamictrf.flows.train import train
from dynamictrf.plugins.calls import is_file
from dynamictrf.settings import Experiment
from dynamictrf.settings.operations import GPU_POOL_VARIABLE
from dynamictrf.telemetry import TELEMETRY_OFF

_ENV = TELEMETRY_OFF | {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_S)}
_NO_CONTAINERS = (
    "[pools] names an image, but no pool runs containers. "
    'Set cpu_type and gpu_type to "docker" or "kubernetes".'
)


def deploy_experiment(experiment: Experiment) -> dict[str, str]:
    """Create or update the four deployments, and return each one's pool by its name.

    Every check comes first, so a refusal changes no deployment.
    """
    name, pools, schedule = experiment.name, experiment.pools, _schedule(experiment)
    block = find_block(experiment.alerts.block).id if experiment.alerts else None
    has_image = pools.image or pools.gpu_image
    if has_image and pools.cpu_type == pools.gpu_type == "process":  # before such pools are made
        raise UserError(_NO_CONTAINERS)
    cpu, gpu = ensure_pool(pools.cpu, pools.cpu_type), ensure_pool(pools.gpu, pools.gpu_type)
    # The evaluation calls the model too, so it goes where the model can run.
    on_gpu: dict[Flow[..., Any], bool] = {
        probe: pools.probe_on_gpu,
        train: True,
        evaluate: pools.probe_on_gpu,
        rebuild: False,
    }
    calling = [probe, evaluate] if pools.probe_on_gpu else [probe, evaluate, rebuild]
    jobs = {
        flow: job_variables(experiment, gpu if there else cpu, gpu=there, calls=flow in calling)
        for flow, there in on_gpu.items()
    }
    if has_image and not any("image" in job for job in jobs.values()):
        raise UserError(_NO_CONTAINERS)
    if any(jobs.values()) and (modules := [p for p in experiment.plugins if not is_file(p)]):
        notice(f"The image must have these plug-in modules installed: {', '.join(modules)}.")
    with get_client(sync_client=True) as client:
        for pool in (cpu, gpu):
            if (template := with_our_variables(pool)) != pool.base_job_template:
                client.update_work_pool(pool.name, WorkPoolUpdate(base_job_template=template))
    parameters, deployed = {"experiment": experiment.model_dump(mode="json")}, {}
    for flow, job in jobs.items():  # The rebuild is last, because its schedule may fire at once.
        if on_gpu[flow] and pools.gpus:
            job["env"] = _ENV | {GPU_POOL_VARIABLE: "1"}
        is_rebuild, place = flow is rebuild, pools.gpu if on_gpu[flow] else pools.cpu
        when = schedule if is_rebuild else None
        full_name = deploy_flow(flow, name, place, parameters, when, exclusive=is_rebuild, job=job)
        deployed[full_name] = place
    deploy_automations(name, block)
    return {f"{rebuild.name}/{name}": pools.cpu} | deployed


def deploy_flow(
    flow: Flow[..., Any],
    name: str,
    pool: str,
    parameters: dict[str, Any],
    schedule: Schedule | None = None,
    *,
    exclusive: bool = False,
    job: dict[str, Any] | None = None,
) -> str:
    """Create or update one deployment, and return its full name.

    An `exclusive` deployment cancels a run that falls due while another is going.
    """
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
        job_variables={"env": _ENV} | (job or {}),
        entrypoint_type=EntrypointType.MODULE_PATH,
    ).apply()
    return f"{flow.name}/{name}"


def ensure_pool(name: str, kind: str | None = None) -> WorkPool:
    """Create the pool if it is missing. One that exists keeps its settings."""
    with get_client(sync_client=True) as client:
        try:
            pool = client.read_work_pool(name)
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
            with suppress(ObjectAlreadyExists):  # A worker that is starting makes its pool too.
                client.create_work_pool(
                    WorkPoolCreate(name=name, type=found, base_job_template=template)
                )
            pool = client.read_work_pool(name)
    if kind not in (None, pool.type):
        raise UserError(
            f"The work pool {name} exists with type {pool.type!r}, and not {kind!r}. "
            "Set that type under [pools], or name another pool."
        )
    return pool


def _schedule(experiment: Experiment) -> Schedule | None:
    if (schedule := experiment.schedule) is None:
        return None
    try:
        return Cron(schedule.cron, timezone=schedule.timezone)
    except ValueError:
        raise UserError(
            f'schedule.cron = {schedule.cron!r} is not a cron line, such as "0 3 * * 1".'
        ) from None
