"""Step two of grading: parse the extracted text as a value of the answer's type.

A parser is built from the type and from what the model was shown, never from the known answer.
"""

import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Literal

from dynamictrf.grading.clauses import ABSTAINS, asserted, first_sentence, sentences
from dynamictrf.grading.context import Context
from dynamictrf.grading.extract import BOX_START, Extracted
from dynamictrf.grading.markup import plain
from dynamictrf.grading.parsers.base import Parser
from dynamictrf.grading.parsers.labels import ClassParser, ColouringParser, VectorsParser
from dynamictrf.grading.parsers.names import NamesParser
from dynamictrf.grading.parsers.numbers import (
    MatchingSizeParser,
    NumberParser,
    OwnNumberParser,
    number_asked_by,
)
from dynamictrf.grading.parsers.paths import PathParser
from dynamictrf.grading.parsers.sets import EdgeSetParser, NodeSetParser
from dynamictrf.grading.parsers.yes_no import OwnYesNoParser, YesNoParser
from dynamictrf.grading.passages import Passage, passages, without_boxes
from dynamictrf.problems import answers

OwnKind = Literal["yes_no", "number", "names", "ordered"]

_PARSERS: dict[type, Callable[[Any], Parser]] = {
    answers.YesNo: YesNoParser,
    answers.Number: NumberParser,
    answers.MatchingSize: MatchingSizeParser,
    answers.Path: PathParser,
    answers.NodeSet: NodeSetParser,
    answers.EdgeSet: EdgeSetParser,
    answers.Class: lambda _: ClassParser(),
    answers.Colouring: lambda _: ColouringParser(),
    answers.NodeVectors: lambda _: VectorsParser(),
}
_FINISHED = re.compile(r"(?s).*(?:(?<!^\d)[.!?](?=\s|$)|\n)")
_FIRST_CLAUSE = re.compile(r"[^,]*[^\W\d](?=,)")
_own_yes_no_parser = lru_cache(maxsize=256)(OwnYesNoParser)
_own_number_parser = lru_cache(maxsize=256)(OwnNumberParser)


@lru_cache(maxsize=256)
def parser_for(form: Any, wording: str = "") -> Parser:
    """Return the parser of an answer type. A plug-in's `wording` says what its number is called."""
    if wording and form == answers.Number():
        form = number_asked_by(wording)
    return _PARSERS[type(form)](form)


@lru_cache(maxsize=4096)
def parser_about(form: Any, wording: str, source: int | None, target: int | None) -> Parser:
    """Return a parser that knows which nodes its question names."""
    parser = copy(parser_for(form, wording))
    named = (source, target, *answers.nodes_in(wording))
    parser.nodes = frozenset(node for node in named if node is not None)
    return parser


def own_parser(kind: OwnKind, context: Context) -> Parser:
    """Return a parser for one reply to an own question."""
    if kind == "yes_no":
        return _own_yes_no_parser(context.text)
    if kind == "number":
        return _own_number_parser(context)
    return NamesParser(context, ordered=kind == "ordered")


def parse(extracted: Extracted, parser: Parser, *, cut_off: bool = False) -> list[Any]:
    """Return every answer that the text settles on. Two different ones are a contradiction."""
    text, marked = extracted.text, extracted.marked
    if values := parser.bare(text):
        return values
    cut_off = cut_off and not marked
    if cut_off:  # "The flow is 1" may have been cut from "The flow is 12".
        # A comma ends a clause, but not a list of names.
        ends = [_FINISHED] if parser.spread_out else [_FINISHED, _FIRST_CLAUSE]
        text = next((found[0] for end in ends if (found := end.match(text))), "")
    text = parser.prepare(text)
    # Some models put a whole explanation in the tags, and then name their answer in that.
    explained = BOX_START in text or "answer" in text.lower() or parser.spread_out
    if marked and not explained and (values := _marked(plain(text), parser)):
        return values
    said = sentences(text, whole=parser.spread_out)
    if cut_off and "\n" in said[-1]:  # The list may have gone on.
        said[-1] = ""
    for passage in passages(said, cut_off=cut_off, whole=parser.spread_out):
        if values := _read(passage, parser, marked=marked):
            return values
    return _marked(without_boxes(plain(text)), parser) if marked and " " not in text else []


def _read(passage: Passage, parser: Parser, *, marked: bool) -> list[Any]:
    """Read one passage. `marked` says that the whole text is in answer tags or the like."""
    # Outside tags, "the answer is" may lead into any prose, and any prose holds names.
    is_trusted = marked or not parser.spread_out
    values = [value for claim in passage.marked for value in _marked(claim, parser, is_trusted)]
    if passage.marked and not values:
        return []
    if marked and parser.spread_out and passage.agreeing:
        return parser.read(_clauses(passage.agreeing, parser), marked=True)
    clauses = _clauses(passage.stated, parser)
    if clauses := [c for c in clauses if not passage.only or passage.only.search(c)]:
        values += parser.read(clauses, marked=marked and parser.spread_out)
    if values and passage.explaining and not marked:
        values += parser.rivals(values[0], _clauses(passage.explaining, parser))
    if values and passage.agreeing and not marked:
        others = parser.read(_clauses(passage.agreeing, parser), marked=False)
        return others and values + others
    return values


def _marked(text: str, parser: Parser, is_trusted: bool = True) -> list[Any]:
    return parser.read(_clauses([first_sentence(text)], parser), marked=is_trusted)


def _clauses(said: Sequence[str], parser: Parser) -> list[str]:
    return [clause for sentence in said for clause in asserted(parser.tidy(sentence))]


def abstains(text: str) -> bool:
    """Say whether a text opens or closes by saying that the answer is not known."""
    said = sentences(without_boxes(text))
    return any(ABSTAINS.search(sentence) for sentence in (said[0], *said[-2:]))
