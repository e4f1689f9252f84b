"""The alerts that a deployed rebuild cannot send itself, as automations on the Prefect server."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.events.schemas.automations import AutomationCore

from dynamictrf.flows.runs import SPENT_LABEL

HEARTBEAT_S = 30  # the least that Prefect allows
_SILENCE_S = 120
# The run, its runner and its worker can each report the same crash.
_ONE_CRASH = timedelta(seconds=60)

_RUN = "prefect.flow-run."
_HEARTBEAT = f"{_RUN}heartbeat"
# Texts from outside are values here, and never part of the template.
_BODY = """\
{{{{ (event.resource.get("prefect.state-message") or "No cause is known.")[:1200] }}}}
{{{{ flow_run.labels.get("{label}", "No spend was recorded.") }}}}
To go on: prefect deployment run 'rebuild/{name}'
Run: {{{{ flow_run.name }}}}"""


def deploy_automations(name: str, block: UUID | None) -> None:
    """Create or update the automations of the experiment `name`. With no block, remove them."""
    with get_client(sync_client=True) as client:
        rebuild = client.read_deployment_by_name(f"rebuild/{name}").id
        for title, (trigger, action) in _automations(name, block).items():
            found = client.read_automations_by_name(title := f"dynamictrf {name}: {title}")
            for extra in found[1 if block else 0 :]:
                client.delete_automation(extra.id)
            if block is None:
                continue
            of_a_rebuild = {
                "type": "event",
                "posture": "Reactive",
                "match_related": {"prefect.resource.id": f"prefect.deployment.{rebuild}"},
                "for_each": ["prefect.resource.id"],
            }
            automation = AutomationCore.model_validate(
                {"name": title, "trigger": of_a_rebuild | trigger, "actions": [action]}
            )
            if found:
                client.update_automation(found[0].id, automation)
            else:
                client.create_automation(automation)


def _automations(name: str, block: UUID | None) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Return each automation's trigger and action, by its title."""

    def notify(what: str) -> dict[str, Any]:
        return {
            "type": "send-notification",
            "block_document_id": block,
            "subject": f"{name}: the rebuild {what}",
            "body": _BODY.format(label=SPENT_LABEL, name=name),
        }

    crashed = {
        "expect": [f"{_RUN}Crashed"],
        "for_each": ["prefect.resource.id", "prefect.run-count"],
        "within": _ONE_CRASH,
    }
    # A run can fail before its first line, as when the worker's release lacks a setting.
    never_started = {"expect": [f"{_RUN}Failed"], "match": {"prefect.run-count": "0"}}
    ends = ("Completed", "Failed", "Crashed", "Cancelling", "Cancelled", "Paused", "Suspended")
    # Prefect leaves a killed worker's run Running for ever.
    silent = {
        "posture": "Proactive",
        "after": [_HEARTBEAT],
        "expect": [_HEARTBEAT, *(_RUN + end for end in (*ends, "AwaitingRetry"))],
        "within": _SILENCE_S,
    }
    mark_crashed = {
        "type": "change-flow-run-state",
        "state": "CRASHED",
        "name": "Crashed",
        "message": "It fell silent, so its worker is gone. Everything bought is saved.",
    }
    return {
        "tell of a crash": (crashed, notify("crashed")),
        "tell of a run that cannot start": (never_started, notify("failed")),
        "mark a silent run as crashed": (silent, mark_crashed),
    }
