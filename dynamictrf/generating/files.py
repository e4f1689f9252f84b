"""From a graph file to a file of questions about it."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from dynamictrf.console import counted, notice
from dynamictrf.errors import UserError
from dynamictrf.generating.questions import COUNT, generate
from dynamictrf.graph.graph import DESCRIPTION
from dynamictrf.graph.index import GraphIndex
from dynamictrf.question import GENERATED
from dynamictrf.readers.graphs import ReadOptions, read_graph
from dynamictrf.readers.rows import check_table_path, write_table

if TYPE_CHECKING:
    from dynamictrf.engine.workspace import Workspace

_COLUMNS = ["question", "answer", "difficulty", "family", "split_key"]


def write_from_graph(
    path: Path,
    out: Path,
    options: ReadOptions,
    count: int | None = None,
    seed: int = 0,
    ws: "Workspace | None" = None,
) -> None:
    """Write questions about a graph, and say what they are. With `ws`, its model words them."""
    check_table_path(out)
    index, wanted = GraphIndex(read_graph(path, options)), count or COUNT
    for note in index.graph.notes:
        notice(note)
    if ws:
        from dynamictrf.generating.by_model import worded_by_model

        questions = worded_by_model(ws, index, wanted, seed)
    else:
        questions = generate(index, wanted, seed)
    if not questions:
        raise UserError(
            f"No question can be made from {path}. That takes an edge between two nodes whose "
            "names are short, distinct and not part of one another."
        )
    rows = [(q.text, list(q.answers), q.kind, GENERATED, q.split_key) for q in questions]
    write_table(pd.DataFrame(rows, columns=_COLUMNS), out)
    kinds = ", ".join(f"{k} {n:,}" for k, n in Counter(q.kind for q in questions).most_common())
    notice(f"Wrote {counted(len(rows), 'generated question')} to {out} ({kinds}).")
    if not ws and len(rows) < wanted:
        notice("The graph gives no more.")
    if not ws and DESCRIPTION in index.graph.edge_attributes:
        notice(
            "None asks about the edges' descriptions. A model can write such questions: "
            "dynamictrf questions graph GRAPH -o OUT --experiment EXP.toml"
        )
