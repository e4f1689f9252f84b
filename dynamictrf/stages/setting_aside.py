"""Taking bad replies out of the cache, so that the next run asks for them again."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa

from dynamictrf.engine.workspace import Workspace
from dynamictrf.errors import UserError
from dynamictrf.providers.tokens import prompt_was_cut
from dynamictrf.settings.addresses import canonical
from dynamictrf.stages.evaluating import planned_requests
from dynamictrf.stages.probing import probe_requests
from dynamictrf.storage.merging import lock_parts

_EQUAL = ("finish", "input_tokens", "served_model", "task", "trf")


@dataclass(frozen=True)
class Filters:
    """The conditions of `set-aside`. A reply must meet all that are set."""

    cut_prompts: bool = False
    no_answer: bool = False
    finish: str | None = None
    input_tokens: int | None = None
    served_model: str | None = None
    endpoint: str | None = None
    task: str | None = None
    trf: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class MatchingReplies:
    """The cached replies that meet the filters."""

    def __init__(self, ws: Workspace, filters: Filters) -> None:
        if filters == Filters():
            flags = ", ".join(f"--{field.name.replace('_', '-')}" for field in fields(Filters))
            raise UserError(
                f"Say which replies to set aside, with one or more of {flags}.\n"
                "To ask everything afresh, set a new model.revision."
            )
        self._ws, self._filters = ws, filters
        requests = [*probe_requests(ws), *planned_requests(ws)[0]] if filters.cut_prompts else []
        self._prompts = {request.key: request.prompt.text for request in requests}

    def rows(self) -> pd.DataFrame:
        tables = (table.filter(self._marks(table)) for table in self._ws.cache.tables())
        rows: pd.DataFrame = pa.concat_tables(tables).to_pandas()
        return rows

    def set_aside(self) -> int:
        """Move the replies out of the cache, and return how many were moved."""
        ws = self._ws
        with ws.lock("buying", "set-aside"), lock_parts(ws.store.root, "set-aside"):
            ws.ledger.seal_all(ws.store.claims)
            return ws.cache.set_aside(self._marks)

    def _marks(self, table: pa.Table) -> pa.Array:
        """Mark the rows that meet every filter."""
        rows, filters = table.to_pandas(), self._filters
        marks = pd.Series(True, rows.index)
        for column in _EQUAL:
            if (value := getattr(filters, column)) is not None:
                marks &= rows[column] == value
        if filters.endpoint:
            marks &= rows["endpoint"].map(canonical) == canonical(filters.endpoint)
        if filters.since:
            marks &= rows["created_at"] >= filters.since.astimezone(UTC)
        if filters.until:
            marks &= rows["created_at"] < filters.until.astimezone(UTC)
        if filters.no_answer:
            answered = rows["text"].str.contains("</answer>", case=False, regex=False)
            marks &= (rows["finish"] == "stop") & ~answered
        if filters.cut_prompts:
            counts = zip(rows["request"], rows["input_tokens"].tolist(), strict=True)
            cut = [prompt_was_cut(self._prompts.get(key, ""), tokens) for key, tokens in counts]
            marks &= pd.Series(cut, rows.index, dtype=bool)
        return pa.array(marks, pa.bool_())
