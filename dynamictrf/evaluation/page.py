"""The report as one HTML file that loads and runs nothing, and its summary as text."""

import base64
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dynamictrf.console import counted, printable
from dynamictrf.evaluation.charts import Chart
from dynamictrf.evaluation.report import Exchange, Report, Sample, clipped, shrunk
from dynamictrf.evaluation.score_tables import domain_tables
from dynamictrf.evaluation.table import (
    ReportTable,
    markdown_text,
    to_columns,
    to_markdown,
    to_terminal,
)
from dynamictrf.evaluation.verdict import Verdict

SAMPLE_BYTES = 7_000_000


def render_page(report: Report, exchanges: Mapping[str, Sequence[Exchange]]) -> bytes:
    """Render the HTML page. `exchanges` has the questions in `report.picks`, by id."""
    templates = _templates()
    samples = _within_budget(templates, report.samples(exchanges))
    order = [heading for heading, _ in report.picks]
    page = templates.get_template("report.html.j2").render(
        report=report,
        experiment=report.evidence.experiment,
        style=Markup(files(__package__).joinpath("report.css").read_text("utf-8")),
        samples=[html for _, html in sorted(samples, key=lambda shown: order.index(shown[0]))],
    )
    return page.encode(errors="replace")


def _within_budget(
    templates: Environment, samples: Iterable[Sample]
) -> Iterator[tuple[str, Markup]]:
    bytes_left = SAMPLE_BYTES
    for sample in samples:
        html = templates.get_template("sample.html.j2").render(sample=sample)
        bytes_left -= len(html.encode(errors="replace"))
        if bytes_left < 0:
            return
        yield sample.heading, Markup(html)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "text": lambda text: printable(clipped(text.replace("\r\n", "\n"))),
        "counted": counted,
        "png": lambda png: _data_url("image/png", shrunk(png)),
        "svg": lambda svg: _data_url("image/svg+xml", svg),
    }
    templates.tests |= {
        "table": lambda part: isinstance(part, ReportTable),
        "chart": lambda part: isinstance(part, Chart),
    }
    return templates


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def terminal_width() -> int:
    return min(max(shutil.get_terminal_size((100, 0)).columns, 60), 120)


def wrapped(text: str, width: int, lead: str = "") -> str:
    return textwrap.fill(
        lead + printable(text), width, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )


def terminal_summary(verdict: Verdict, results: pd.DataFrame, width: int) -> str:
    """Lay out the tables and then the verdict, which a long output so leaves in view."""
    tables = domain_tables(results)
    notes = dict.fromkeys(line for table in tables for line in table.note.split("\n"))
    faults, cautions = verdict.warnings[: verdict.faults], verdict.warnings[verdict.faults :]
    advice = verdict.table
    opening = [verdict.headline.upper(), verdict.sentence]
    paragraphs = [
        *(f"{table.title}\n\n{to_terminal(table, width)}" for table in tables),
        "\n".join(wrapped(note, width) for note in notes),
        "\n".join(wrapped(note, width, "- ") for note in verdict.notes),
        *([to_columns(advice, width), wrapped(advice.note, width)] if advice else []),
        "\n".join(wrapped(line, width) for line in [*opening, verdict.certainty] if line),
        wrapped(verdict.selection, width),
        wrapped(verdict.computed, width),
        wrapped(verdict.causes, width),
        "\n".join(wrapped(fault, width, "!! ") for fault in faults),
        "\n".join(wrapped(caution, width, "! ") for caution in cautions),
    ]
    return "\n\n".join(filter(None, paragraphs))


def markdown_summary(verdict: Verdict, results: pd.DataFrame, location: str) -> str:
    remarks = [
        *(f"- **Warning.** {markdown_text(warning)}" for warning in verdict.warnings),
        *(f"- {markdown_text(note)}" for note in verdict.notes),
        f"- The full report: {markdown_text(location)}",
    ]
    tables = map(to_markdown, filter(None, [verdict.table, *domain_tables(results)]))
    opening = f"**{markdown_text(verdict.sentence)}** {markdown_text(' '.join(verdict.details))}"
    return "\n\n".join([f"## {verdict.headline}", opening, "\n".join(remarks), *tables])
