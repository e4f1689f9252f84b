"""The verdict and the main tables, for a terminal and for Prefect's UI."""

import textwrap

import pandas as pd

from dynamictrf.console import printable
from dynamictrf.evaluation.markup import markdown_text, to_markdown, to_terminal
from dynamictrf.evaluation.score_tables import domain_tables
from dynamictrf.evaluation.verdict import Verdict


def terminal_summary(verdict: Verdict, results: pd.DataFrame, width: int) -> str:
    """The verdict comes last, where a long output leaves it in view."""

    def wrapped(text: str, lead: str = "") -> str:
        indent = " " * len(lead)
        return textwrap.fill(
            lead + printable(text), width, subsequent_indent=indent, break_on_hyphens=False
        )

    tables = domain_tables(results)
    notes = dict.fromkeys(line for table in tables for line in table.note.split("\n"))
    remarks = [
        *(wrapped(warning, "! ") for warning in verdict.warnings),
        *(wrapped(note, "- ") for note in verdict.notes),
    ]
    paragraphs = [
        *(f"{table.title}\n\n{to_terminal(table, width)}" for table in tables),
        "\n".join(map(wrapped, notes)),
        wrapped(verdict.sentence),
        "\n".join(remarks),
    ]
    return "\n\n".join(paragraphs)


def markdown_summary(verdict: Verdict, results: pd.DataFrame, location: str) -> str:
    remarks = [
        *(f"- **Warning.** {markdown_text(warning)}" for warning in verdict.warnings),
        *(f"- {markdown_text(note)}" for note in verdict.notes),
        f"- The full report: {markdown_text(location)}",
    ]
    tables = map(to_markdown, domain_tables(results))
    return "\n\n".join([f"**{markdown_text(verdict.sentence)}**", "\n".join(remarks), *tables])
