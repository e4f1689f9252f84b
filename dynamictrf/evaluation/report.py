"""The report: its verdict, its sections, its sample questions, and the files that hold it."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest

import pandas as pd
from PIL import Image

from dynamictrf.evaluation import breakdowns, charts
from dynamictrf.evaluation.charts import Chart
from dynamictrf.evaluation.methods import router_name
from dynamictrf.evaluation.rankings import preference_tables
from dynamictrf.evaluation.result_grid import Evidence, ResultGrid, build_result_grid, right_answer
from dynamictrf.evaluation.score_tables import (
    alpha_gains,
    router_gains,
    score_tables,
    transfer_gains,
)
from dynamictrf.evaluation.scorer import Scope, Scorer, headings, within
from dynamictrf.evaluation.table import Cell, Table, number, to_latex, to_markdown
from dynamictrf.evaluation.verdict import LOOKUP, Verdict, default_method, judge
from dynamictrf.question import Question

QUESTIONS_A_TASK = 2
_LONGEST_TEXT = 6000
_WIDEST_PICTURE = 768

Part = Table | Chart | str


@dataclass(frozen=True)
class Call:
    prompt: str
    reply: str
    png: bytes | None = None


@dataclass(frozen=True)
class Exchange:
    """A question's first sample under one label."""

    label: str
    calls: Sequence[Call]
    correct: bool
    reason: str
    tokens: float
    finish: str


@dataclass(frozen=True)
class Sample:
    heading: str
    question: Question
    routed_to: str
    exchanges: Sequence[Exchange]

    @property
    def answer(self) -> str:
        return right_answer(self.question) or ""


def pick_questions(result_grid: ResultGrid, router: str) -> Iterator[tuple[str, str]]:
    """Headings and question ids: each task in turn, so that stopping early drops none of them.

    A task gives the first question that the router got right and the first that it got wrong.
    """
    questions = result_grid.questions.assign(
        right=result_grid.measures["correct"][router].round()
    ).dropna(subset="right")
    picks = []
    for scope, heading in headings(questions).items():
        rows = within(questions, scope)
        varied = rows.iloc[rows.duplicated("right").argsort(kind="stable")]
        picks.append([(heading, id_) for id_ in varied["question_id"][:QUESTIONS_A_TASK]])
    return (pick for turn in zip_longest(*picks) for pick in turn if pick)


def clipped(text: str) -> str:
    """Keep both ends, since the question and the answer come last."""
    half, extra = _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT
    return text if extra <= 0 else f"{text[:half]}\n[{extra:,} characters left out]\n{text[-half:]}"


def shrunk(png: bytes) -> bytes:
    with Image.open(io.BytesIO(png)) as picture:
        small = picture.convert("RGB")
    small.thumbnail((_WIDEST_PICTURE, _WIDEST_PICTURE))
    out = io.BytesIO()
    small.quantize(32, Image.Quantize.FASTOCTREE).save(out, "PNG")
    return out.getvalue()


@dataclass(frozen=True)
class Report:
    evidence: Evidence
    verdict: Verdict
    results: pd.DataFrame
    sections: Mapping[str, Sequence[Part]]
    picks: Sequence[tuple[str, str]]

    @property
    def tables(self) -> list[Table]:
        return [
            part for parts in self.sections.values() for part in parts if isinstance(part, Table)
        ]

    def samples(self, exchanges: Mapping[str, Sequence[Exchange]]) -> Iterator[Sample]:
        questions = {q.id: q for group in self.evidence.sets.values() for q in group}
        router = router_name(self.evidence.chosen)
        route = next(route for route in self.evidence.routes if route.method.name == router)
        for heading, id_ in self.picks:
            yield Sample(heading, questions[id_], route.choices[id_], exchanges[id_])


def build_report(evidence: Evidence) -> Report:
    experiment, router = evidence.experiment, router_name(evidence.chosen)
    result_grid = build_result_grid(evidence)
    scorer = Scorer(result_grid, experiment.router.alpha, experiment.evaluation.k)
    results = scorer.results()
    rivals = [name for name in (default_method(scorer), LOOKUP) if name]
    sections: dict[str, list[Part | None]] = {
        "Results": [_yardsticks(evidence), *score_tables(results)],
        "Gains": [
            router_gains(scorer, router, rivals),
            transfer_gains(scorer, router, _best_baseline(results)),
        ],
        "Preferences": [*preference_tables(evidence.preferences)],
        "Accuracy and tokens": [
            charts.trade_off(evidence, results),
            alpha_gains(scorer, evidence.routes, _alpha_note(evidence)) or _alpha_note(evidence),
        ],
        "Size and answer": [breakdowns.by_size(result_grid), breakdowns.by_answer(result_grid)],
        "Graph families": [breakdowns.by_family(result_grid)],
        "Replies and cost": [breakdowns.reply_faults(evidence), breakdowns.costs(result_grid)],
        "More probing?": _learning(evidence.curve),
    }
    present = {title: [part for part in parts if part] for title, parts in sections.items()}
    return Report(
        evidence,
        judge(evidence, scorer, results),
        results,
        {title: parts for title, parts in present.items() if parts},
        list(pick_questions(result_grid, router)),
    )


def table_files(report: Report) -> dict[str, bytes]:
    """Each table in each format, by path within the report's folder."""
    files = {
        "results.parquet": _parquet(report.results),
        "verdict.json": json.dumps(asdict(report.verdict), indent=2).encode(),
    }
    for table in report.tables:
        files[f"tables/{table.name}.parquet"] = _parquet(table.data)
        files[f"tables/{table.name}.md"] = to_markdown(table).encode()
        files[f"tables/{table.name}.tex"] = to_latex(table).encode()
    return files


def _parquet(frame: pd.DataFrame) -> bytes:
    out = io.BytesIO()
    frame.to_parquet(out, index=False)
    return out.getvalue()


def _best_baseline(results: pd.DataFrame) -> str | None:
    rows = within(results, Scope(min(results["domain"])))
    scores = rows[rows["kind"] == "baseline"].set_index("method")["gre"].dropna()
    return None if scores.empty else str(scores.idxmax())


def _yardsticks(evidence: Evidence) -> str:
    own = any(q.text is not None for group in evidence.sets.values() for q in group)
    unit = "questions, each with its rewordings" if own else "graphs"
    chance = (
        "Chance is a blind guess in 8 tokens, and the rows below it are rules that use no model. "
        f"The small figures are 95% intervals, from resampling {unit}."
    )
    if evidence.experiment.evaluation.mode == "routed":
        return f"Only the routers' choices were asked, so single TRFs have no row. {chance}"
    return (
        "Ideal routing picks each question's best TRF on the very samples that it is scored on, "
        "luck included. The honest ideal scores each sample on the TRF that the other samples "
        f"pick. Neither bounds a task's GRE, which is a ratio of means. {chance}"
    )


def _alpha_note(evidence: Evidence) -> str:
    varied = [route.method.name for route in evidence.routes if route.method.kind == "alpha"]
    if not varied:
        return 'To compare values of alpha, every TRF must be asked: set evaluation.mode = "all".'
    if varied[0].startswith(evidence.chosen):
        return f"This is the {router_name(evidence.chosen)} at each alpha, with no new probe calls."
    return (
        "The outcome router stands in for the encoder here, since it takes any alpha without "
        "training. To train the encoder for each, set evaluation.retrain_encoder = true."
    )


def _learning(curve: pd.DataFrame) -> list[Part | None]:
    if curve.empty or curve["calls"].nunique() < 2:
        return ["The probe is too small to draw a learning curve from."]
    wide = curve.pivot_table("gre", "calls", "kind")
    form = ".3g" if curve["gre"].max() < 1 else ".2f"
    rows = [
        [Cell(f"{calls:,.0f}"), *(Cell(number(score, form)) for score in scores)]
        for calls, scores in wide.iterrows()
    ]
    note = "The geometric mean of task GRE, on probe graphs that were held out of training."
    head = ["calls", *map(router_name, wide.columns)]
    table = Table("learning_curve", "GRE by probe calls", note, head, [rows], curve)
    return [charts.learning(curve), table]
