"""What a run's parameters may change of the experiment that was deployed."""

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext

from dynamictrf.errors import UserError
from dynamictrf.settings import Experiment

_CAPS = {"budget_usd", "max_calls"}
# Whatever these ask for is still bought under the deployed cap, at the deployed prices. Every other
# setting is fixed, so a setting that is added later is fixed too.
_FREE = {
    "prompts",
    "plugin_digests",
    "probe",
    "router",
    "evaluation",
    "pools",
    "cluster",
    "alerts",
}
_FREE_IN_MODEL = {"concurrency", "timeout_s", "outage_wait_s", "max_attempts"}


def require_deployed_cap(experiment: Experiment, flow: str) -> None:
    """Refuse a deployment's run whose parameters would raise the deployed cap or get round it."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        return
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(context.flow_run.deployment_id)
    if "experiment" not in deployment.parameters:  # A user's own deployment of one of our flows.
        return
    deployed = Experiment.model_validate(deployment.parameters["experiment"])
    # Only a rebuild applies the schedule's caps.
    free = _FREE | {"model"} | ({"schedule"} if flow != "rebuild" else set())
    changed = [
        name
        for name in Experiment.model_fields
        if name not in free and getattr(experiment, name) != getattr(deployed, name)
    ]
    for name, wanted in experiment.model:
        allowed = getattr(deployed.model, name)
        lowers_a_cap = (
            name in _CAPS and wanted is not None and (allowed is None or wanted < allowed)
        )
        if wanted != allowed and not lowers_a_cap and name not in _FREE_IN_MODEL:
            changed.append(f"model.{name}")
    if changed:
        raise UserError(
            f"This run's parameters differ from the deployment's in {', '.join(changed)}, which "
            "could take it past the deployed cap. Nothing was bought.\nStart a new run with the "
            "deployment's parameters, or edit the experiment file and run: dynamictrf deploy"
        )
