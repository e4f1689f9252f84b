"""Parsing XML with no entities and no deep nesting, either of which can exhaust memory."""

import re
from contextlib import suppress
from xml.etree.ElementTree import TreeBuilder
from xml.parsers import expat

from dynamictrf.errors import UserError
from dynamictrf.readers.limits import MAX_DEPTH, too_deep

_MOST_ENTITIES = 100
_ABBREVIATION = re.compile(r"""<!ENTITY\s+[\w.-]+\s+(["'])(?:&[\w.-]+;)?[^&%"']{0,300}\1\s*""")


def check_xml(data: bytes, origin: str) -> None:
    """Refuse entities and deep nesting in what another library will parse, if it is XML at all."""
    with suppress(expat.ExpatError):
        parse_xml(data, origin, None)


def check_abbreviations(text: str, origin: str) -> None:
    """Check XML whose entities may only abbreviate IRIs, as those of OWL files do."""
    declared = re.findall(r"<!ENTITY[^<>]*", text)
    if len(declared) > _MOST_ENTITIES or not all(map(_ABBREVIATION.fullmatch, declared)):
        raise UserError(f"{origin} declares XML entities that are not short IRIs. Spell them out.")
    with suppress(expat.ExpatError):  # The RDF parser will say what is wrong.
        parse_xml(text, origin, None, entities=True)


def parse_xml(
    content: str | bytes, origin: str, builder: TreeBuilder | None, *, entities: bool = False
) -> None:
    """Feed a document to `builder`, with the namespace prefixes of its tags dropped."""
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise too_deep(origin)
        if builder:
            builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        if builder:
            builder.end(tag.rpartition(":")[2])

    def entity(*_: object) -> None:
        raise UserError(f"{origin} declares XML entities, which are not read. Remove its DOCTYPE.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = None if entities else entity
    if builder:
        parser.CharacterDataHandler = builder.data
    parser.Parse(content, True)
