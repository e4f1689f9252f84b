"""The `deploy` and `serve` commands."""

import os
import shlex
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynamictrf.cli.arguments import ExperimentFile
from dynamictrf.cli.prefect_server import configured_server
from dynamictrf.errors import UserError

if TYPE_CHECKING:
    from dynamictrf.settings import Experiment


def deploy(file: ExperimentFile) -> None:
    """Create or update the work pools and deployments on the Prefect server."""
    from dynamictrf.settings import load_experiment

    experiment = load_experiment(file)
    with configured_server():
        _deploy(experiment)


def serve(
    file: Annotated[
        Path | None, typer.Argument(metavar="[EXP.toml]", help="Deploy this experiment too.")
    ] = None,
    port: int = 4200,
) -> None:
    """Run a Prefect server and a worker for each pool, until Ctrl-C."""
    from dynamictrf.deployments.deploy import ensure_pool
    from dynamictrf.server.connecting import using
    from dynamictrf.server.launching import local_server, local_worker
    from dynamictrf.settings import load_experiment
    from dynamictrf.settings.operations import Pools

    experiment = load_experiment(file) if file else None
    pools = experiment.pools if experiment else Pools()
    users_secret = os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    with (
        local_server(port, ui=True, secret=users_secret) as server,
        using(server),
        ExitStack() as workers,
    ):
        processes = [server.process]
        for pool in dict.fromkeys([pools.cpu, pools.gpu]):
            ensure_pool(pool, "process")
            processes.append(workers.enter_context(local_worker(pool, server)))
        if experiment:
            _deploy(experiment)
        variables = shlex.join(f"{name}={v}" for name, v in server.client_variables.items())
        print(
            f"The Prefect UI is at {server.sign_in_url}\n"
            f"In other terminals: export {variables}\n"
            "Both lines hold the server's secret. Whoever has it can start runs.\n"
            f"Logs are in {server.log.parent}. Stop with Ctrl-C.",
            flush=True,
        )
        while all(process.poll() is None for process in processes):
            time.sleep(1)
        raise UserError(f"The server or a worker has ended. See the logs in {server.log.parent}.")


def _deploy(experiment: "Experiment") -> None:
    """Check the experiment's files, and deploy it with the digests of its plug-ins."""
    from dynamictrf.deployments.deploy import deploy_experiment
    from dynamictrf.engine.workspace import Workspace
    from dynamictrf.stages.checks import check_files

    check_files(ws := Workspace(experiment.model_copy(update={"plugin_digests": {}})))
    ws.tables.require()
    listed = {plugin: ws.tables.digests[plugin] for plugin in experiment.plugins}
    digests = listed | ws.tables.used_digests()
    experiment = experiment.model_copy(update={"plugin_digests": digests})
    for name, pool in deploy_experiment(experiment).items():
        print(f"{name} runs on {pool}")
    if schedule := experiment.schedule:
        print(f"It rebuilds at {schedule.cron!r}, {schedule.timezone} time, to {schedule.mode}.")
    print(f"Start a run now with: prefect deployment run 'rebuild/{experiment.name}'")
