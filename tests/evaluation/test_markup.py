import re
from itertools import pairwise

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from dynamictrf.evaluation.table import (
    Cell,
    ReportTable,
    latex_text,
    to_latex,
    to_markdown,
    to_terminal,
)

NAME = "[a](b) | <img src=x> *c* `d` \\input{e} 50% & $f_g$ #~^\nnext"


def table_of(name, groups=("first",)):
    cells = [Cell("92.5 (273)"), Cell("5.6", "5.1–6.0", best=True)] * len(groups)
    head = ["", *["Acc (Tok)", "GRE"] * len(groups)]
    return ReportTable(
        "t", "Title", "Note.", head, [[[Cell(name), *cells]]], pd.DataFrame(), groups
    )


def test_a_name_full_of_markup_is_one_cell_of_plain_text_in_markdown():
    tokens = MarkdownIt().enable("table").parse(to_markdown(table_of(NAME)))

    cells = [after for token, after in pairwise(tokens) if token.type == "td_open"]
    assert len(cells) == 3
    assert [(part.type, part.content) for part in cells[0].children] == [
        ("text", NAME.replace("\n", " "))
    ]


def test_latex_has_no_command_or_separator_from_a_name():
    escaped = latex_text(NAME)
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[\]*]\}", "", escaped)

    assert not set(bare) & set("\\&%$#_{}~^<>|[]*\n")
    assert rf"{escaped} & 92.5 (273) & \textbf{{5.6}} \\" in to_latex(table_of(NAME))


@pytest.mark.parametrize("width", [80, 120])
def test_a_wide_table_is_stacked_to_fit_the_terminal_with_no_column_lost(width):
    groups = [f"task {number} (グラフ)" for number in range(9)]

    text = to_terminal(table_of("red\x1b[31m", groups), width)

    assert max(map(len, text.splitlines())) <= width
    assert text.count("92.5 (273)") == 9
    assert "\x1b" not in text
