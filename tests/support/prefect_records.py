"""What the Prefect server has recorded."""

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort


def runs(flow, experiment=None):
    """Those that are due, the newest first."""
    with get_client(sync_client=True) as client:
        found = client.read_flow_runs(
            flow_filter=FlowFilter(name={"any_": [flow]}), sort=FlowRunSort.EXPECTED_START_TIME_DESC
        )
    return [
        run
        for run in found
        if not (run.auto_scheduled and run.state.is_scheduled())
        and experiment in (None, run.parameters.get("experiment", {}).get("name"))
    ]


def latest_run(flow, experiment=None):
    return next(iter(runs(flow, experiment)), None)


def ended(run):
    """The run as it is now, if it has ended."""
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(run.id)
    return run if run.state.is_final() else None


def task_states(run, tag=None):
    """Of the task runs that have ended, by name."""
    with get_client(sync_client=True) as client:
        tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
    return {
        task.name: task.state.name
        for task in tasks
        if task.state and task.state.is_final() and tag in (None, *task.tags)
    }


def artifacts(run):
    with get_client(sync_client=True) as client:
        found = client.read_artifacts(
            artifact_filter=ArtifactFilter(flow_run_id={"any_": [run.id]})
        )
    return {artifact.key: f"{artifact.description} {artifact.data}" for artifact in found}
