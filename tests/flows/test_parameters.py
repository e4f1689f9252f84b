"""A run's parameters cannot raise the deployed cap, or get round it."""

import pytest
from prefect.client.orchestration import get_client
from prefect.flow_engine import run_flow

from dynamictrf import StoppedError, UserError
from dynamictrf.deployments.deploy import deploy_flow
from dynamictrf.flows.probe import probe
from dynamictrf.flows.rebuild import rebuild
from tests.support.study import PRICES


@pytest.fixture
def run_with(study, prefect):
    """Deploy a flow, and run it here with changed parameters, as a worker would."""
    schedule = {"cron": "0 3 1 1 *", "max_calls": 3}
    study.set(
        name="capped", model={**PRICES, "budget_usd": 0.05, "max_calls": 6}, schedule=schedule
    )
    deployed = {"experiment": study.experiment.model_dump(mode="json")}

    def run(flow, **tables):
        name = deploy_flow(flow, "capped", "unserved", deployed)
        parameters = {"experiment": study.set(**tables).experiment.model_dump(mode="json")}
        with get_client(sync_client=True) as client:
            deployment = client.read_deployment_by_name(name)
            run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
        run_flow(flow, run, parameters)

    return run


def test_every_way_round_the_cap_is_refused_by_name(run_with, provider, tmp_path):
    model = {"budget_usd": 100, "max_calls": None, "price_in": 0.01, "price_out": 0.01}
    model |= {"name": "dearer", "max_tokens": 1, "extra": {"service_tier": "priority"}}
    with pytest.raises(UserError) as refusal:
        run_with(rebuild, name="other", store="elsewhere", schedule=None, model=model)
    named = str(refusal.value).partition(" in ")[2].partition(", which")[0].split(", ")
    assert set(named) == {"name", "store", "schedule", *(f"model.{name}" for name in model)}
    assert provider.calls == [] and not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    "raised", [{"max_calls": 7}, {"budget_usd": 100, "max_calls": None}], ids=["calls", "dollars"]
)
def test_a_stages_own_deployment_refuses_too(run_with, provider, raised):
    with pytest.raises(UserError, match=rf"model\.{next(iter(raised))}"):
        run_with(probe, model=raised)
    assert provider.calls == []


def test_a_run_may_lower_the_cap_and_ask_other_questions(run_with, provider):
    with pytest.raises(StoppedError, match="max_calls"):
        run_with(probe, model={"max_calls": 2}, probe={"k": 1})
    assert len(provider.calls) == 2
