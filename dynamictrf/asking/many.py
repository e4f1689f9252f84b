"""Many questions at once. Each has its answer, or its error, in its place."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynamictrf.asking.answer import Answer
from dynamictrf.asking.graph_files import FileVersion
from dynamictrf.asking.plan import AskArguments, Plan
from dynamictrf.asking.planning import Planner
from dynamictrf.asking.sources import GraphSource
from dynamictrf.asking.tasks import FREE, askable
from dynamictrf.console import counted, progress
from dynamictrf.engine.budget import dollars
from dynamictrf.errors import ExpectedError, StoppedError, UserError
from dynamictrf.graph.names import folded
from dynamictrf.readers.graphs import ReadOptions
from dynamictrf.readers.graphs.relations import from_triples
from dynamictrf.readers.own_cells import is_gap, is_unset, literal, text_of
from dynamictrf.readers.own_questions import graph_path, question_text
from dynamictrf.readers.question_lists import read_question_list
from dynamictrf.readers.rows import shown

if TYPE_CHECKING:
    from dynamictrf.engine.asks import Bought
    from dynamictrf.engine.requests import Request
    from dynamictrf.engine.workspace import Workspace

Row = Mapping[str, Any]
Questions = str | os.PathLike[str] | Iterable[str | Row]

_MOST_LISTED = 10
_NOT_ASKED = "It was not asked. Run the same command again to go on."


class QuestionList:
    """A list of questions about one graph, and their answers so far.

    `answers` always has an entry for each question, so it can be written after an interrupt.
    """

    def __init__(
        self,
        planner: Planner,
        graph: Any,
        options: ReadOptions,
        arguments: AskArguments,
        questions: Questions,
    ) -> None:
        self._planner, self._options, self._arguments = planner, options, arguments
        is_file = isinstance(questions, str | os.PathLike)
        self._folder = Path(questions).parent if is_file else Path()  # type: ignore[arg-type]
        self._rows = _rows(questions)
        self._graph = planner.open(graph, options)
        self._others: dict[Path, GraphSource | UserError] = {}
        self.answers = [_failed(row, _NOT_ASKED) for _, row in self._rows]
        self.bad_rows: list[str] = []
        self.stops: list[str] = []
        self.submitted = False

    def run(self, *, dry_run: bool, done: Callable[[int], None] = lambda _: None) -> None:
        """Plan every question, then buy the replies. `done` gets each final answer's position."""
        asked_at, plans = time.time(), {}
        with progress("Reading questions", len(self._rows)) as advance:
            for at, (place, row) in enumerate(self._rows):
                try:
                    plans[at] = self._plan(row)
                except UserError as error:
                    text = str(error) if error is row else f"{place}: {error}"
                    self.answers[at] = _failed(row, text)
                    self.bad_rows.append(text)
                advance(1)
        if dry_run:
            for at, plan in plans.items():
                self.answers[at] = plan.dry_run()
        for at in range(len(self._rows)):
            if dry_run or at not in plans:
                done(at)
        if plans and not dry_run and self._planner.opened:
            self._buy(self._planner.opened.ws, plans, asked_at, done)

    def summary(self) -> list[str]:
        """Return the closing lines: the notices, with similar ones given once, and the totals."""
        answers = [answer for answer in self.answers if not answer.error]
        alike: dict[str, list[str]] = {}
        for note in (note for answer in answers for note in answer.notes):
            alike.setdefault(re.sub(r"\d[\d,.]*|'[^']*'", "", note), []).append(note)
        lines = []
        for notes in sorted(alike.values(), key=len, reverse=True)[:_MOST_LISTED]:
            if len(set(notes)) > 1:
                lines.append(f"For {counted(len(notes), 'question')}, such as: {notes[0]}")
            elif len(notes) < len(answers):
                lines.append(f"For {counted(len(notes), 'question')}: {notes[0]}")
            else:
                lines.append(notes[0])
        lines += self.bad_rows[:_MOST_LISTED]
        lines += [stop for stop, _ in Counter(self.stops).most_common(1)]
        replied = [answer for answer in answers if answer.reply is not None]
        verb = "Answered" if self.submitted else "Prepared"
        said = [f"{verb} {len(answers):,} of {counted(len(self.answers), 'question')}"]
        if self.submitted:
            bought = [answer.cost_usd for answer in replied if not answer.cached]
            costs = [cost for cost in bought if cost is not None]
            price = f" for {dollars(sum(costs))}" if costs else ""
            said[0] += f": {len(replied) - len(bought):,} cached, {len(bought):,} bought{price}"
        if computed := sum(answer.model_calls == 0 for answer in answers):
            said.append(f"For {computed:,}, no model was asked")
        if checked := [answer.correct for answer in answers if answer.correct is not None]:
            said.append(f"Of {len(checked):,} that could be checked, {sum(checked):,} right")
        if unshown := sum(answer.correct is None and bool(answer.reason) for answer in answers):
            said.append(f"{unshown:,} could not be right, since the model saw too little")
        if self.bad_rows:
            said.append(f"{counted(len(self.bad_rows), 'row')} could not be asked")
        return [*lines, ". ".join(said) + "."]

    def _buy(
        self, ws: "Workspace", plans: Mapping[int, Plan], since: float, done: Callable[[int], None]
    ) -> None:
        from dynamictrf.engine.client import client_for

        client = client_for(ws)
        bought: dict[int, list[Bought]] = {at: [] for at in plans}
        requests: dict[int, Request] = {}  # of the next round, by position
        waiting: dict[Future[Bought], int] = {}

        def go_on(at: int) -> bool:
            """Queue a question's next call or, if it needs none, give its answer."""
            if request := plans[at].request(ws, bought[at]):
                requests[at] = request
                return False
            self.answers[at] = plans[at].answered(bought[at], since)
            done(at)
            return True

        def take(future: "Future[Bought]") -> bool:
            at = waiting.pop(future)
            try:
                bought[at].append(future.result())
            except StoppedError as error:
                self.answers[at] = replace(plans[at].dry_run(), error=str(error))
                self.stops.append(str(error))
                done(at)
                return True
            return go_on(at)

        try:
            with progress("Asking", len(plans)) as advance:
                advance(sum(map(go_on, plans)))
                while requests or not self.submitted:
                    waiting.update(zip(client.submit([*requests.values()]), requests, strict=True))
                    self.submitted = True
                    requests.clear()
                    for future in as_completed(waiting):
                        advance(take(future))
        except BaseException:
            for future in waiting:
                future.cancel()
            client.leave()
            for future in [f for f in waiting if not f.cancelled() and not f.exception()]:
                take(future)
            raise

    def _plan(self, row: Row | UserError) -> Plan:
        """Plan one row. Its cells override the flags that apply to all rows."""
        if isinstance(row, ExpectedError):
            raise row
        cells = {
            name: text_of(row[name], name)
            for name in ("task", "source", "target")
            if not is_gap(row.get(name))
        }
        arguments, planner = self._arguments, self._planner
        if not is_gap(row.get("answer")) and row["answer"] != []:
            arguments = replace(arguments, expected={k: row.get(k) for k in ("answer", "match")})
        task = cells.pop("task", None)
        # Beside an answer, as in a probe's file, `task` is only a label.
        is_label = arguments.expected or folded(task or "") in planner.own_tasks
        if task != FREE and task in askable(planner.tables.problems) and not is_label:
            arguments = replace(arguments, task=task)
        elif task:
            free = FREE in (task, arguments.task)
            arguments = replace(
                arguments, task=FREE if free else None, label=None if task == FREE else task
            )
        if planner.may_send_names:
            given = {name: row[name] for name in ("about", "hops") if not is_unset(row.get(name))}
            arguments = replace(arguments, **given)
        text = "" if arguments.task and is_gap(row.get("question")) else question_text(row)
        ends: dict[str, Any] = {} if arguments.expected and not arguments.task else cells
        return planner.plan(self._source(row), replace(arguments, question=text, **ends))

    def _source(self, row: Row) -> GraphSource:
        """Return the graph that a row gives or names, or else the common one."""
        if not is_gap(triples := row.get("triples")):
            return GraphSource(from_triples(literal(triples), "`triples`"), ReadOptions())
        if is_gap(row.get("graph")):
            return self._graph
        path = graph_path(text_of(row["graph"], "graph"), self._folder)
        if self._graph.path and path == self._graph.path.resolve():
            return self._graph
        if path not in self._others:
            options = self._planner.options_for(path, self._options)
            try:
                self._others[path] = GraphSource(FileVersion.of(path, options), options).checked()
            except UserError as error:
                self._others[path] = error
        if isinstance(found := self._others[path], UserError):
            raise UserError(str(found))
        return found


def _rows(questions: Questions) -> Sequence[tuple[str, Row | UserError]]:
    if isinstance(questions, str | os.PathLike):
        return read_question_list(Path(questions))
    if hasattr(questions, "columns"):  # A DataFrame would give its headings.
        questions = questions.to_dict("records")  # type: ignore[attr-defined]
    return [
        (place := f"Question {number}", _row(item, place))
        for number, item in enumerate(questions, 1)
    ]


def _row(item: object, place: str) -> Row | UserError:
    if isinstance(item, str):
        return {"question": item}
    if isinstance(item, Mapping):
        return item
    return UserError(f"{place} is {shown(item)}. Give a text, or a dict with `question`.")


def _failed(row: Row | UserError, error: str) -> Answer:
    text = row.get("question") if isinstance(row, Mapping) else None
    question = text if isinstance(text, str) else ""
    return Answer("", "", "", "", "", (), (), question=question, error=error)
