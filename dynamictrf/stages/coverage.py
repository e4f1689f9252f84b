"""How much of what own questions need is in the graphs that the model is shown."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dynamictrf.console import counted
from dynamictrf.evaluation.causes import named_answer_is_shown
from dynamictrf.question import Question
from dynamictrf.readers.text import quoted
from dynamictrf.trfs.names import has_picture
from dynamictrf.trfs.pictures.source import MAX_NAMED_NODES, picture_obstacle
from dynamictrf.trfs.prompts import IN_PLACE_OF_A_PICTURE


def coverage(questions: Iterable[Question], trfs: Iterable[str]) -> dict[str, Any] | None:
    """Count how many own questions are shown their answers. Return None if there are none.

    An answer is named if the graph has it as a node's name or as an attribute's value.
    """
    own = list({q.id: q for q in questions if q.is_own}.values())
    if not own:
        return None
    named = [(q, inside) for q in own if (inside := named_answer_is_shown(q)) is not None]
    lost = [question for question, inside in named if not inside]
    edges = sorted(len(question.edges) for question in own)
    pictures = any(map(has_picture, trfs))
    obstacles = list(filter(None, map(picture_obstacle, own))) if pictures else []
    return {
        "questions": len(own),
        "named_answers": len(named),
        "inside": len(named) - len(lost),
        "share": 1 - len(lost) / len(named) if named else None,
        "first_outside": lost[0].text if lost else None,
        "in_part": sum(question.graph.cut is not None for question in own),
        "cut": sum(bool(question.graph.cut) for question in own),
        "incomplete": sum(not question.graph.complete for question in own),
        "no_node": sum(not question.nodes for question in own),
        "median_edges": edges[len(edges) // 2],
        "most_edges": edges[-1],
        "no_picture": len(obstacles),
        "first_no_picture": obstacles[0] if obstacles else None,
    }


def describe_coverage(found: Mapping[str, Any]) -> Iterator[str]:
    count, named, inside = found["questions"], found["named_answers"], found["inside"]
    yield (
        "Half of the own questions are shown with at most "
        f"{counted(found['median_edges'], 'edge')}, and the largest with {found['most_edges']:,}."
    )
    if named:
        # Rounded down, so that 100% means all.
        yield (
            f"{1000 * inside // named / 10:g}% of the named answers lie inside what is shown "
            f"({inside:,} of {counted(named, 'question')}), which caps their accuracy."
        )
    if inside < named:
        yield (
            f"The first outside is that of {quoted(found['first_outside'])}. Add examples like it, "
            "raise max_edges, context_tokens or hops, or name the attributes to show."
        )
    if named < count:
        yield f"For {counted(count - named, 'question')}, the answer is no name in the graph."
    if found["no_node"]:
        yield (
            f"No node is found for {counted(found['no_node'], 'question')}, and each counts as a "
            "miss. Name a node in it, or give `about` or aliases."
        )
    if found["cut"]:
        yield (
            f"Hubs are cut for {counted(found['cut'], 'question')}: each relation gets a share of "
            "max_edges, and the prompt says which nodes lack edges."
        )


def missing_pictures(found: Mapping[str, Any] | None) -> Iterator[str]:
    if found and found["no_picture"]:
        yield (
            f"For {counted(found['no_picture'], 'question')}, a picture's TRF sends "
            f"{IN_PLACE_OF_A_PICTURE} instead. For the first: {found['first_no_picture']} "
            f"Where size is the cause, try max_edges = {MAX_NAMED_NODES - 1}."
        )
