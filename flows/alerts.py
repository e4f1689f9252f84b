"""Messages to the `[alerts]` block. A run sends its own, so they need no server-side service.

A deployed run that crashes cannot: see `deployments.automations`.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from inspect import iscoroutine
from typing import cast

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import BlockDocument
from prefect.runtime import deployment, flow_run
from prefect.utilities.asyncutils import run_coro_as_sync

from dynamictrf.console import notice, printable
from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import CapError, ExpectedError, QuotaError, UserError
from dynamictrf.settings import Experiment
from dynamictrf.stages.runs import Run
from dynamictrf.stages.status import describe_spend
from dynamictrf.tasks.privacy import concealed

# The experiment's file as a shell word, where a command knows it.
FILE = ContextVar("file", default="EXP.toml")

_LONGEST_CAUSE = 1200  # Some services refuse a message of over 2,000 characters.
_SERVED = "served.json"


def find_block(name: str) -> BlockDocument:
    """Find the notification block that `NAME` or `TYPE/NAME` means, on the Prefect server."""
    kind, _, own_name = name.rpartition("/")
    documents: list[BlockDocument] = []
    with get_client(sync_client=True) as client:
        while page := client.read_block_documents(offset=len(documents), include_secrets=False):
            documents += page
    notifiers = {
        f"{document.block_type.slug}/{document.name}": document
        for document in documents
        if document.block_type
        and document.block_schema
        and "notify" in document.block_schema.capabilities
    }
    found = [
        slug
        for slug in notifiers
        if slug == name or (not kind and notifiers[slug].name == own_name)
    ]
    if len(found) > 1:
        raise UserError(f"alerts.block = {name!r} fits {' and '.join(found)}. Give one in full.")
    if not found:
        raise UserError(
            f"The Prefect server has no notification block named {name!r}. "
            + (f"It has: {', '.join(notifiers)}." if notifiers else "It has none at all.")
            + "\nCreate it under Blocks in the UI (dynamictrf serve), or change alerts.block."
        )
    return notifiers[found[0]]


class AlertSender:
    """Sends the alerts of one flow run. Without an `[alerts]` table, it sends nothing."""

    def __init__(self, experiment: Experiment, flow: str) -> None:
        self._experiment, self._flow = experiment, flow
        # Read now: Prefect's runtime may ask a server that is gone later.
        self._deployment = deployment.name if deployment.id else None
        self._run = str(flow_run.name)

    @cached_property
    def block(self) -> NotificationBlock | None:
        """The notification block. Once it is loaded, sending needs no Prefect server."""
        if self._experiment.alerts is None:
            return None
        document = find_block(name := self._experiment.alerts.block)
        assert document.block_type
        try:
            return cast(
                NotificationBlock, Block.load(f"{document.block_type.slug}/{document.name}")
            )
        except (KeyError, ValueError, RuntimeError) as error:
            raise UserError(
                f"The block {name} cannot be loaded here ({type(error).__name__}). "
                "Install the Prefect integration that it comes from, or correct it in the UI."
            ) from None

    def failed(self, error: BaseException) -> None:
        """Report the error that ended this run."""
        next_step = f"To go on: {self._resume_command()}"
        if isinstance(error, CapError):
            what = "stopped at its budget"
            deploy = f"dynamictrf deploy {FILE.get()} && " if self._deployment else ""
            next_step = f"To go on, raise the cap, and then: {deploy}{self._resume_command()}"
        elif isinstance(error, QuotaError):
            what = "stopped at the provider's quota"
        else:
            what = "failed" if isinstance(error, Exception) else "crashed"
        self._send(f"the {self._flow} {what}", describe_error(concealed(error)), next_step)

    def killed(self, run: Run) -> None:
        """Report an earlier run that was killed, and so could not report that itself."""
        cause = (
            f"The run {run.name} on {run.host} was killed, or its machine went down, after "
            f"{run.seen_at:%Y-%m-%d %H:%M} UTC."
        )
        self._send(
            f"the last {run.flow} crashed", cause, f"This run goes on: {self._resume_command()}"
        )

    def rejected(self, number: int, decision: str) -> None:
        """Report a new version that its evaluation showed to be worse than the current one."""
        cause = decision.replace("EXP.toml", FILE.get())
        next_step = f"To compare them: dynamictrf versions {FILE.get()}"
        self._send(f"the router of version {number} was rejected", cause, next_step)

    @contextmanager
    def watching_the_model(self) -> Iterator[None]:
        """Report it if the block's replies name a served model that has not answered before.

        The first run takes the models in the cache as known. If a run is killed, or its alert
        cannot be sent, the next run reports the change.
        """
        self._check_served_models(report=False)
        try:
            yield
        finally:
            self._check_served_models(report=True)

    def _check_served_models(self, *, report: bool) -> None:
        if self._experiment.alerts is None:
            return
        # The list is by name, since a scheduled refresh starts a new cache each time.
        model = self._experiment.model
        with suppress(ExpectedError, OSError):
            ws = Workspace(self._experiment)
            lists: dict[str, list[str]] = {}
            with suppress(UserError):
                lists = ws.records.read_json(_SERVED) or {}
            if model.local or (not report and model.name in lists):
                return
            firsts, known = ws.cache.index().served_models, lists.get(model.name, [])
            served = list(dict.fromkeys([*known, *sorted(firsts, key=firsts.__getitem__)]))
            if report and (new := served[max(1, len(known)) :]):
                cause = (
                    f"{model.name} was served by {served[-len(new) - 1]}, and now by "
                    f"{' and '.join(new)}. Cached replies are kept."
                )
                next_step = (
                    f"To ask afresh, set a new model.revision, and then: {self._restart_command()}"
                )
                if not self._send("the served model changed", cause, next_step):
                    return
            ws.records.write_json(_SERVED, lists | {model.name: served})

    def _resume_command(self) -> str:
        if self._deployment:
            return f"prefect deployment run '{self._flow}/{self._deployment}'"
        return f"dynamictrf {'run' if self._flow == 'rebuild' else self._flow} {FILE.get()}"

    def _restart_command(self) -> str:
        return f"dynamictrf {'deploy' if self._deployment else 'run'} {FILE.get()}"

    def _send(self, what: str, cause: str, next_step: str) -> bool:
        """Send one alert, and return whether that worked.

        It is tried once, because a hook that reports a failure may have delivered it.
        """
        if self._experiment.alerts is None:
            return False
        cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
        body = printable(
            "\n".join([cause, spend(self._experiment), next_step, f"Run: {self._run}"])
        )
        try:
            assert self.block
            with self.block.raise_on_failure():
                sent = self.block.notify(body, f"{self._experiment.name}: {what}")
                if iscoroutine(sent):
                    run_coro_as_sync(sent)
        except Exception as error:
            # The text of a hook's error can hold its address, which is a secret.
            reason = error if isinstance(error, UserError) else type(error).__name__
            name = self._experiment.alerts.block
            notice(f"The alert that {what} could not be sent through {name}: {reason}")
            return False
        return True


def describe_error(error: BaseException) -> str:
    """Return an error's message, with its type if it is not one of ours."""
    if isinstance(error, ExpectedError | KeyboardInterrupt):
        return str(error)
    return f"{type(error).__name__}: {error}".rstrip(": ")


def spend(experiment: Experiment) -> str:
    """Say in a sentence what the experiment has spent."""
    try:
        return describe_spend(Workspace(experiment))
    except (ExpectedError, OSError):
        return "The spend is unknown, since the store cannot be read."
