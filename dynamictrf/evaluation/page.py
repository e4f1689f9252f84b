"""The report as one HTML file, which loads nothing and runs nothing."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dynamictrf.console import counted, printable
from dynamictrf.evaluation.charts import Chart
from dynamictrf.evaluation.report import Report
from dynamictrf.evaluation.samples import Exchange, Sample, clipped, shrunk
from dynamictrf.evaluation.table import Table

SAMPLE_BYTES = 7_000_000


def render_page(report: Report, exchanges: Mapping[str, Sequence[Exchange]]) -> bytes:
    """`exchanges` covers the questions in `report.picks`, by id."""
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
    room = SAMPLE_BYTES
    for sample in samples:
        html = templates.get_template("sample.html.j2").render(sample=sample)
        room -= len(html.encode(errors="replace"))
        if room < 0:
            return
        yield sample.heading, Markup(html)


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
        "table": lambda part: isinstance(part, Table),
        "chart": lambda part: isinstance(part, Chart),
    }
    return templates


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
