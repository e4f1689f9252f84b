"""Write docs/gallery.md and its pictures.

python -m benchmarks.gallery
"""

import asyncio
from pathlib import Path

from dynamictrf.problems import PROBLEMS
from dynamictrf.problems.families import FAMILIES
from dynamictrf.problems.generation import generate
from dynamictrf.question import Question, SmallGraph, TaskInputs
from dynamictrf.trfs.names import PAPER_TRFS, TEXTS, gitqa_styles
from dynamictrf.trfs.pictures.drawing import Drawer
from dynamictrf.trfs.prompts import Presenter

DOCS = Path(__file__).parents[1] / "docs"

# Link and class questions come from real graphs, so this small one is made up for the page.
_FRIENDS = ((0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6), (6, 7))
_PREDICTIONS = (
    Question("link_prediction", SmallGraph(8, _FRIENDS), TaskInputs(source=0, target=3)),
    Question(
        "node_classification",
        SmallGraph(8, _FRIENDS),
        TaskInputs(target=3, labels=(0, 0, 0, None, 1, None, 1, 2)),
    ),
)
_SERVICES = Question(
    "own",
    SmallGraph(
        5,
        ((0, 1), (1, 2), (1, 3), (4, 2), (4, 2)),
        directed=True,
        names=("Web shop", "Checkout", "Ledger", "Payments", "Auditor"),
        relations=("calls", "calls", "owned by", "reads", "monitors"),
        attributes=((), (), (("tier", "1"),), (), ()),
        about=(2,),
    ),
    "Who owns the service that calls Ledger?",
)


def gallery(tasks=PROBLEMS):
    """The page, and the picture for each file that it shows."""
    presenter, pictures = Presenter(), {}

    def image(name, question, trf, width=260):
        file = f"gallery/{name.replace(':', '-')}.png"
        pictures[file] = presenter.prompt(question, trf).picture
        return f'<img src="{file}" alt="{question.task} in {trf}" width="{width}">'

    def quoted(question, trf):
        return f"```text\n{presenter.prompt(question, trf).text}\n```"

    def of_family(family):
        return generate(["edge_count"], 1, (20, 20), seed=2, families=[family])[0]

    given = {question.task: question for question in _PREDICTIONS}
    by_task = {task: given.get(task) or generate([task], 1, (7, 7), seed=3)[0] for task in tasks}
    first, plain = by_task["shortest_path"], by_task["hamilton_path"]
    layouts = [trf for trf in PAPER_TRFS if trf not in TEXTS]
    styles = [style.name for style in gitqa_styles(plain.task)]
    blocks = [
        "# Gallery",
        "`python -m benchmarks.gallery` writes this page. [TRFs](trfs.md) explains what it shows.",
        "## One question in the eight TRFs",
        _grid({trf: image(trf, first, trf) for trf in layouts}),
        "Each picture is sent with this text:",
        quoted(first, "dot"),
        *(f"### `{trf}`\n\n{quoted(first, trf)}" for trf in TEXTS if trf in PAPER_TRFS),
        "## A graph with names and relations",
        _grid({trf: image(f"named-{trf}", _SERVICES, trf, 420) for trf in ("dot", "neato")}, 2),
        quoted(_SERVICES, "dot"),
        *(f"### Named, in `{trf}`\n\n{quoted(_SERVICES, trf)}" for trf in TEXTS),
        "## Each task, in `neato`",
        *(
            f"### `{task}`\n\n{image(task, question, 'neato', 420)}\n\n{quoted(question, 'neato')}"
            for task, question in by_task.items()
        ),
        "## Each family, with 20 nodes",
        _grid({name: image(f"family-{name}", of_family(name), "neato") for name in FAMILIES}),
        "## GITQA's 14 styles",
        "The base style comes first. Each of the others differs from it in one attribute.",
        _grid({style: image(style, plain, style) for style in styles}),
    ]
    return "\n\n".join(blocks) + "\n", pictures


def _grid(images, columns=3):
    cells = [f"`{name}`<br>{image}" for name, image in images.items()]
    cells += [""] * (-len(cells) % columns)
    rows = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [[""] * columns, [":-:"] * columns, *rows])


async def main():
    page, pictures = gallery()
    drawer = Drawer()
    pngs = await asyncio.gather(*map(drawer.draw, pictures.values()))
    await drawer.close()
    (DOCS / "gallery").mkdir(parents=True, exist_ok=True)
    for file, png in zip(pictures, pngs, strict=True):
        (DOCS / file).write_bytes(png)
    (DOCS / "gallery.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
