"""From the probe's replies to the preference dataset."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from dynamictrf.console import counted, notice
from dynamictrf.engine.workspace import Workspace
from dynamictrf.stages.probing import preference_shares, preferences, probe_outcomes
from dynamictrf.tasks.artifacts import show_table


@task(name="preferences", task_run_name="preferences", cache_policy=NO_CACHE)
def label_preferences(ws: Workspace) -> None:
    outcomes = probe_outcomes(ws)
    labelled = preferences(ws, outcomes)
    ws.records.write("preferences.parquet", labelled.to_parquet(index=False))
    notice(f"Preferences: {len(labelled):,} of {counted(len(outcomes.questions), 'question')}.")
    if len(labelled):
        shares = preference_shares(labelled, outcomes.trfs).reset_index()
        description = "The percentage of each task's questions that prefer each TRF."
        show_table(ws.experiment.name, "preferences", shares, description)
