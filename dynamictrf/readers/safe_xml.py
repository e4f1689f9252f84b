"""Parsing XML with no entities and no deep nesting, either of which can exhaust memory."""

from contextlib import suppress
from xml.etree.ElementTree import TreeBuilder
from xml.parsers import expat

from dynamictrf.errors import UserError
from dynamictrf.readers.limits import MAX_DEPTH, too_deep


def check_xml(data: bytes, origin: str) -> None:
    """Refuse entities and deep nesting in what another library will parse, if it is XML at all."""
    with suppress(expat.ExpatError):
        parse_xml(data, origin, None)


def parse_xml(content: str | bytes, origin: str, builder: TreeBuilder | None) -> None:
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
    parser.EntityDeclHandler = entity
    if builder:
        parser.CharacterDataHandler = builder.data
    parser.Parse(content, True)
