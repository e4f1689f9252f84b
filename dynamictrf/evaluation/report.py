"""The report: its verdict, its sections, its sample questions, and the files that hold it."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest

import pandas as pd
from PIL import Image

from dynamictrf.evaluation import breakdowns, charts, computed, misses
from dynamictrf.evaluation.charts import Chart
from dynamictrf.evaluation.methods import (
    HONEST_IDEAL,
    IDEAL,
    LOOKUP,
    NEIGHBOURHOOD,
    RECOMMENDED,
    router_name,
)
from dynamictrf.evaluation.rankings import preference_tables
from dynamictrf.evaluation.result_grid import (
    GUESS_TOKENS,
    Evidence,
    ResultGrid,
    build_result_grid,
    right_answer,
)
from dynamictrf.evaluation.score_tables import (
    alpha_gains,
    router_gains,
    score_tables,
    transfer_gains,
)
from dynamictrf.evaluation.scorer import Scope, Scorer, headings, read_estimate, within
from dynamictrf.evaluation.table import (
    MISSING,
    Cell,
    ReportTable,
    interval,
    number,
    percent,
    significant,
    to_latex,
    to_markdown,
)
from dynamictrf.evaluation.verdict import Verdict, judge
from dynamictrf.gre import Objective
from dynamictrf.question import Question
from dynamictrf.trfs.computed import DIRECT, QUERY
from dynamictrf.trfs.names import has_picture
from dynamictrf.trfs.texts.forms import TEXTS

QUESTIONS_A_TASK = 2
_LONGEST_TEXT = 6000
_WIDEST_PICTURE = 768

_ROUTERS = {
    "lookup": "takes one TRF for each task",
    "outcome": "picks a TRF for each question, from its task and its graph's size and shape",
    "encoder": "picks a TRF for each question, with a small language model",
}
_TEXTS = {
    "set": "the edges as text, one after another",
    "list": "each node with its neighbours, as text",
    "matrix": "the adjacency matrix, as text",
    "incident": "a sentence for each node",
    "edge_list": "a line of text for each edge",
    "triples": "a line of subject, relation and object for each edge",
    DIRECT: "an answer from the whole graph, along a path that your examples taught, with no model",
    QUERY: "the model writes a query, which is run on the whole graph",
}

Part = ReportTable | Chart | str


@dataclass(frozen=True)
class SentCall:
    prompt: str
    reply: str
    png: bytes | None = None


@dataclass(frozen=True)
class Exchange:
    """A question's first sample under one label."""

    label: str
    calls: Sequence[SentCall]
    correct: bool
    reason: str
    tokens: float
    finish: str
    computed: str = ""  # the start of an answer that was computed on the whole graph


@dataclass(frozen=True)
class Sample:
    heading: str
    question: Question
    routed_to: str
    exchanges: Sequence[Exchange]

    @property
    def answer(self) -> str:
        return right_answer(self.question) or ""


def pick_questions(result_grid: ResultGrid) -> Iterator[tuple[str, str]]:
    """Yield the headings and ids of the sample questions, from each task in turn.

    A task gives the first question that the recommended route got right, and its first miss.
    """
    questions = result_grid.questions.assign(
        right=result_grid.measures["correct"][RECOMMENDED].round()
    ).dropna(subset="right")
    picks = []
    for scope, heading in headings(questions).items():
        rows = within(questions, scope)
        varied = rows.iloc[rows.duplicated("right").argsort(kind="stable")]
        picks.append([(heading, id_) for id_ in varied["question_id"][:QUESTIONS_A_TASK]])
    return (pick for turn in zip_longest(*picks) for pick in turn if pick)


def clipped(text: str) -> str:
    """Cut the middle out of a long text, since the question and the answer come last."""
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
    grid: ResultGrid
    served: pd.DataFrame  # as `results`, for the recommended route

    @property
    def tables(self) -> list[ReportTable]:
        return [
            part
            for parts in self.sections.values()
            for part in parts
            if isinstance(part, ReportTable)
        ]

    @property
    def glossary(self) -> dict[str, str]:
        return _glossary(self.evidence, self.verdict)

    def samples(self, exchanges: Mapping[str, Sequence[Exchange]]) -> Iterator[Sample]:
        questions = self.evidence.questions
        for heading, id_ in self.picks:
            yield Sample(heading, questions[id_], self.grid.served[id_], exchanges[id_])


def build_report(evidence: Evidence) -> Report:
    experiment, router = evidence.experiment, router_name(evidence.chosen)
    result_grid = build_result_grid(evidence)
    scorer = Scorer(result_grid, experiment.router.gre_alpha, experiment.evaluation.k)
    results = scorer.results()
    if evidence.counted != "tokens":
        results["counted"] = evidence.counted
    sections: dict[str, list[Part | None]] = {
        "Selection": [
            charts.answers_shown(evidence.shown_curve),
            _shown_table(evidence.shown_curve),
        ],
        "Computed routes": [computed.table(evidence, result_grid)],
        "Misses": [misses.causes_table(evidence, result_grid)],
        "Results": [_yardsticks(evidence, results), *score_tables(results)],
        "Gains": [
            router_gains(scorer, router, [evidence.plain, LOOKUP]),
            transfer_gains(scorer, router, _best_baseline(results)),
        ],
        "Preferences": [*preference_tables(evidence.preferences)],
        f"Accuracy and {evidence.counted}": [
            charts.trade_off(evidence, results),
            alpha_gains(scorer, evidence.routes, _alpha_note(evidence)) or _alpha_note(evidence),
        ],
        "Size and answer": [breakdowns.by_size(result_grid), breakdowns.by_answer(result_grid)],
        "Graph families": [breakdowns.by_family(result_grid)],
        "Replies, cost and time": [
            breakdowns.reply_faults(evidence),
            breakdowns.costs(result_grid),
            breakdowns.times(evidence),
        ],
        "More probing?": [
            evidence.plan,
            *_learning(evidence.curve, Objective.of(experiment.router).measure),
        ],
    }
    present = {title: [part for part in parts if part] for title, parts in sections.items()}
    return Report(
        evidence,
        judge(evidence, scorer, results),
        results,
        {title: parts for title, parts in present.items() if parts},
        list(pick_questions(result_grid)),
        result_grid,
        scorer.results(RECOMMENDED),
    )


def with_misses(report: Report, texts: Mapping[tuple[str, int], str]) -> Report:
    """Add the list of misses. `texts` has their replies, by question id and sample."""
    if not texts:
        return report
    table = misses.misses_table(report.evidence, report.grid, texts)
    return replace(
        report, sections={**report.sections, "Misses": [*report.sections["Misses"], table]}
    )


def _shown_table(curve: pd.DataFrame) -> ReportTable | None:
    """Tabulate the points of the chart of answers shown."""
    if curve.empty:
        return None
    blocks = [
        [
            [
                Cell(str(name)),
                Cell(f"{row['max_edges']:,}", best=row["scale"] == 1),
                Cell(MISSING if name == NEIGHBOURHOOD.name else f"{row['context_tokens']:,}"),
                Cell(f"{row['tokens']:,.0f}"),
                Cell(percent(row["shown"]), best=row["scale"] == 1),
            ]
            for _, row in rows.iterrows()
        ]
        for name, rows in curve.groupby("selection", sort=False)
    ]
    head = ["select", "max_edges", "context_tokens", "mean tokens", "shown their answer (%)"]
    return ReportTable(
        "shown", "At other limits", "Your settings are in bold.", head, blocks, curve
    )


def table_files(report: Report) -> dict[str, bytes]:
    """Return the files of the verdict and of each table, by path within the report's folder."""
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


def _yardsticks(evidence: Evidence, results: pd.DataFrame) -> str:
    """Explain the kinds of row that the score tables have."""
    own = evidence.has_own_questions
    unit = "questions, each with its rewordings" if own else "graphs"
    length = f" in {GUESS_TOKENS:g} tokens" if evidence.counted == "tokens" else ""
    methods, rules = set(results["method"]), results["method"][results["kind"] == "rule"]
    sentences = {
        "Only the routers' choices and the plain TRF were asked, so other TRFs have no row.": (
            evidence.experiment.evaluation.mode == "routed"
        ),
        "Ideal routing picks each question's best TRF on the very samples that it is scored on, "
        "luck included. It does not bound a task's GRE, which is a ratio of means.": (
            IDEAL.name in methods
        ),
        "The honest ideal scores each sample on the TRF that the other samples pick.": (
            HONEST_IDEAL.name in methods
        ),
        f"Chance is a blind guess{length}.": True,
        "Where it guesses a name, it picks from the plain neighbourhood.": own,
        "The rows below it are rules that use no model.": not rules.empty,
        f"The small figures are 95% intervals, from resampling {unit}.": (
            results["accuracy_low"].notna().any()
        ),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _glossary(evidence: Evidence, verdict: Verdict) -> dict[str, str]:
    """Define the terms that the first screen uses."""
    alpha, said = evidence.experiment.router.gre_alpha, json.dumps(asdict(verdict))
    terms = {
        "TRF": "a way to show a graph to the model",
        "GRE": f"accuracy, discounted by a reply's {evidence.counted} (to the power {alpha:g})",
    }
    terms = {term: meaning for term, meaning in terms.items() if term == "TRF" or term in said}
    if verdict.selection:
        terms["selection"] = "the edges that your examples show a question to need"
        terms["plain neighbourhood"] = "the edges near the question's nodes, up to max_edges"
    terms |= {router_name(k): does for k, does in _ROUTERS.items() if router_name(k) in said}
    shown = {word.strip(",") for row in verdict.tasks for word in row["use"].split()}
    shown.add(verdict.against)
    trfs = evidence.experiment.probe.trfs
    return terms | {trf: meaning for trf in trfs if trf in shown and (meaning := _meaning(trf))}


def _meaning(trf: str) -> str | None:
    picture, _, text = trf.partition("+")
    if trf in _TEXTS or not has_picture(trf):
        return _TEXTS.get(trf, "the graph as text in that format" if trf in TEXTS else None)
    drawn = f"a picture in Graphviz's {picture.partition(':')[0]} layout"
    return f"{drawn}, with the text {text}" if text else drawn


def with_history(report: Report, history: pd.DataFrame) -> Report:
    """Add a section on the evaluated versions. `history` has a row for each, this one included."""
    if len(history) < 2:
        return report
    note = "What each version serves, averaged over tasks, with 95% intervals."
    for column, what in (("questions_digest", "questions"), ("model_name", "models")):
        if history[column].nunique() > 1:
            note += f" They were scored on different {what}, which can move the figures too."
    counted = report.evidence.counted
    if (other := history["counted"] != counted).any():
        note += f" Those with no {counted} were scored in {history['counted'][other].iloc[0]}."
        lengths = history.filter(regex="^(tokens|gre)")
        history = history.assign(**lengths.mask(other, axis=0))
    rows = [
        [
            *map(Cell, (str(row["version"]), row["evaluated_at"][:10], row["model_name"])),
            Cell(router_name(row["router"])),
            Cell(percent(row["accuracy"]), interval(read_estimate(row, "accuracy"), ".1f", 100)),
            Cell(number(row["tokens"], ",.1f")),
            Cell(significant(1000 * row["usd_per_answer"])),
        ]
        for _, row in history.iterrows()
    ]
    head = ["version", "evaluated", "model", "router", "accuracy", counted, "$ for 1,000 answers"]
    table = ReportTable("versions", "Versions", note, head, [rows], history, words=4)
    parts: list[Part] = [charts.across_versions(history, counted, note), table]
    return replace(report, sections={**report.sections, "Across versions": parts})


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


def _learning(curve: pd.DataFrame, measure: str) -> list[Part | None]:
    if curve.empty or curve["calls"].nunique() < 2:
        return ["The probe is too small to draw a learning curve from."]
    wide = curve.pivot_table(measure.lower(), "calls", "kind")
    form = ".3g" if wide.max().max() < 1 else ".2f"
    rows = [
        [Cell(f"{calls:,.0f}"), *(Cell(number(score, form)) for score in scores)]
        for calls, scores in wide.iterrows()
    ]
    note = f"The routers' overall {measure}, on probe graphs that were held out of training."
    head = ["calls", *map(router_name, wide.columns)]
    table = ReportTable("learning_curve", "Score by probe calls", note, head, [rows], curve)
    return [charts.learning(curve, measure), table]
