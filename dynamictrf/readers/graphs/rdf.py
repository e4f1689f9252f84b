"""N-Triples and Turtle, parsed by rdflib. Neither syntax can make it fetch anything."""

import io
import logging
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import unquote

import rdflib
from rdflib.exceptions import ParserError
from rdflib.namespace import DCTERMS, FOAF, RDFS, SKOS
from rdflib.plugins.parsers.notation3 import BadSyntax
from rdflib.plugins.parsers.ntriples import NTGraphSink, W3CNTriplesParser

from dynamictrf.errors import UserError
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.limits import check_count, too_deep
from dynamictrf.readers.text import clean, quoted

_SCHEMA_NAMES = ("http://schema.org/name", "https://schema.org/name")
_NAMING = {
    str(iri): rank
    for rank, iri in enumerate(
        (SKOS.prefLabel, RDFS.label, *_SCHEMA_NAMES, FOAF.name, DCTERMS.title)
    )
}
_SETTINGS = threading.Lock()  # rdflib's are global

Value = tuple[str, str]  # a literal's text, and its language or type
Term = str | Value  # an IRI, a blank node as "_:id", or a literal


class _Statements(rdflib.Graph):
    """Numbers what the parser finds. rdflib's own store is far larger, and keeps no order."""

    def __init__(self, origin: str) -> None:
        super().__init__(bind_namespaces="none")
        self.origin = origin
        self.terms: dict[Term, int] = {}
        self.properties: dict[str, str] = {}
        self.ends: list[tuple[int, int]] = []
        self.verbs: list[str] = []

    def add(self, triple: Any) -> Self:
        subject, verb, thing = triple
        terms, verb = self.terms, str(verb)
        u = terms.setdefault(_term(subject), len(terms))
        self.ends.append((u, terms.setdefault(_term(thing), len(terms))))
        self.verbs.append(self.properties.setdefault(verb, verb))
        check_count(len(self.ends), "triples", self.origin)
        return self


class _LineParser(W3CNTriplesParser):
    """Has rdflib check each IRI once, however many statements hold it."""

    def __init__(self, found: _Statements, lines: io.BytesIO) -> None:
        super().__init__(NTGraphSink(found))
        self.lines = lines
        self.known: dict[str, Any] = {}

    def readline(self) -> str | None:
        """rdflib's own takes quadratic time on a long line. Ours all end in a line feed."""
        line = next(self.lines, None)
        return None if line is None else line.decode().rstrip("\n")

    def uriref(self) -> Any:
        line = self.line or ""
        if not line.startswith("<"):
            return False
        written = line[: line.find(">") + 1]
        if (iri := self.known.get(written)) is None:
            self.known[written] = iri = super().uriref()
        else:
            self.line = line[len(written) :]
        return iri


def _term(term: Any) -> Term:
    if type(term) is rdflib.URIRef:
        return str(term)
    if isinstance(term, rdflib.Literal):
        kind = term.datatype if term.datatype != rdflib.XSD.string else None
        return str(term), f"@{term.language.lower()}" if term.language else str(kind or "")
    return f"_:{term}"


def read_rdf(text: str, origin: str) -> Listing:
    found = _parse(text, origin)
    terms = list(found.terms)
    naming = _naming_rows(found, terms)
    labels = {terms[node]: terms[found.ends[row][1]][0] for node, row in naming.items()}
    named = {found.ends[row] for row in naming.values()}
    rows = [
        row
        for row, ends in enumerate(found.ends)
        if found.verbs[row] not in _NAMING or ends not in named
    ]
    used = {node for row in rows for node in found.ends[row]}
    used.update(node for node in naming if terms[node] not in found.properties)
    number = {node: position for position, node in enumerate(sorted(used))}
    nodes = [terms[node] for node in number]
    verbs = dict(zip(found.properties, _names(found.properties, labels), strict=True))
    iris = (term if isinstance(term, str) and term[:2] != "_:" else None for term in nodes)
    return Listing(
        origin=origin,
        names=_names(nodes, labels),
        ends=[(number[u], number[v]) for u, v in map(found.ends.__getitem__, rows)],
        values={"predicate": [verbs[found.verbs[row]] for row in rows]},
        directed=True,
        relation="predicate",
        attributes={"id": tuple(iris)},
    )


def _parse(text: str, origin: str) -> _Statements:
    """N-Triples is a part of Turtle whose own parser is faster, but gives no line of a fault."""
    data = text.encode(errors="replace")
    try:
        with _SETTINGS, _as_written():
            with suppress(ParserError):
                found, lines = _Statements(origin), io.BytesIO(data)
                _LineParser(found, lines).parse(lines)
                return found
            found = _Statements(origin)
            found.parse(io.BytesIO(data), format="turtle", publicID="file:///")
            return found
    except UserError:
        raise
    except RecursionError:
        raise too_deep(origin) from None
    except BadSyntax as error:
        why = re.search(r"Bad syntax \((.*?)\) at \^", str(error), re.DOTALL)
        place, cause = f"{origin}, line {error.lines + 1}", why[1] if why else "bad syntax"
    except Exception as error:  # A file that is cut short gives an IndexError, among others.
        place, cause = origin, "it ends too soon" if isinstance(error, IndexError) else str(error)
    raise UserError(f"{place}: not valid Turtle or N-Triples ({quoted(cause)}). Correct it there.")


@contextmanager
def _as_written() -> Iterator[None]:
    """rdflib would respell literals, and log a traceback for each date that it cannot convert."""
    log = logging.getLogger("rdflib.term")
    before = rdflib.NORMALIZE_LITERALS, log.disabled
    rdflib.NORMALIZE_LITERALS, log.disabled = False, True
    try:
        yield
    finally:
        rdflib.NORMALIZE_LITERALS, log.disabled = before


def _naming_rows(found: _Statements, terms: list[Term]) -> dict[int, int]:
    """For each node, the statement that names it: in English or no language, if there is one."""
    best: dict[int, tuple[bool, int, int]] = {}
    for row, verb in enumerate(found.verbs):
        if verb in _NAMING:
            node, label = found.ends[row]
            if isinstance(value := terms[label], tuple) and clean(value[0]):
                foreign = value[1].startswith("@") and value[1].partition("-")[0] != "@en"
                rank = foreign, _NAMING[verb], row
                best[node] = min(rank, best.get(node, rank))
    return {node: rank[-1] for node, rank in best.items()}


def _names(terms: Iterable[Term], labels: dict[Term, str]) -> list[str]:
    """The shortest readable spelling of each term that no other term has."""
    terms = list(terms)
    blanks = (term for term in terms if isinstance(term, str) and term.startswith("_:"))
    unnamed = {term: f"unnamed {n}" for n, term in enumerate(blanks, 1)}

    def spelled(term: Term, detail: int) -> str:
        if isinstance(term, tuple):
            text, kind = clean(term[0]), term[1]
            if detail < 2:
                return text if text and not detail else f'"{text}"'
            return f'"{text}"{kind if kind[:1] in "@" else f" ({_last_part(kind)})"}'
        short = unnamed.get(term) or _last_part(term)
        name = clean(labels.get(term) or short) or term
        if detail < 2:
            return name
        return f"{name} ({short if detail == 2 and short != name else unnamed.get(term, term)})"

    names = [spelled(term, 0) for term in terms]
    for detail in range(1, 5):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        for n, name in enumerate(names):
            if counts[name] > 1:
                names[n] = spelled(terms[n], detail) if detail < 4 else f"{name} ({n + 1})"
    return names


def _last_part(iri: str) -> str:
    stem = iri.rstrip("/#")
    cut = max(stem.rfind("#"), stem.rfind("/"))
    return unquote(stem[(cut if cut >= 0 else stem.rfind(":")) + 1 :]) or iri
