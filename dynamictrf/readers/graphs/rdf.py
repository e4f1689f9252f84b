"""RDF in any of its syntaxes, parsed by pyoxigraph, which is given no way to fetch anything."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

import numpy as np
from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, Triple, parse

from dynamictrf.errors import UserError
from dynamictrf.graph.graph import DESCRIPTION, Texts
from dynamictrf.readers.graphs.listing import Listing
from dynamictrf.readers.limits import MAX_DEPTH, MAX_ROWS, check_count, too_deep
from dynamictrf.readers.safe_xml import check_abbreviations
from dynamictrf.readers.text import clean, quoted

# Each format's name in messages, and the parsers to try. TriG includes Turtle and N-Triples.
_LINES = ("Turtle, TriG, N-Triples or N-Quads", (RdfFormat.N_QUADS, RdfFormat.TRIG))
SYNTAXES = dict.fromkeys(("nt", "nq", "ttl", "trig"), _LINES) | {
    "rdf": ("RDF/XML", (RdfFormat.RDF_XML,)),
    "jsonld": ("JSON-LD", (RdfFormat.JSON_LD,)),
}
_SKOS = "http://www.w3.org/2004/02/skos/core#"
_NAMING = (  # The best first.
    f"{_SKOS}prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://purl.org/dc/terms/title",
)
_ALIASES = (f"{_SKOS}altLabel", "http://schema.org/alternateName")
_REIFIES = NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#reifies")
_STRING = "http://www.w3.org/2001/XMLSchema#string"
# Wikibase labels the entity P19, and uses it in statements as prop/direct/P19 and the like.
_WIKIBASE_PROPERTY = re.compile(r"(.+)/prop/(?:[a-z/-]+/)?(P\d+)")
_ARTICLE = re.compile(
    r"https?://[^/]*(?:dbpedia|wikipedia|yago-knowledge)\.org/(?:resource|wiki)/([^#]+)"
)
_SCHEMA_ORG = re.compile(r'("@context"\s*:\s*\[?\s*)"https?://schema\.org/?"')
_SCHEMA_CONTEXT = json.dumps({"@vocab": "http://schema.org/", "id": "@id", "type": "@type"})

Term = NamedNode | BlankNode | Literal | Triple


class _Statements:
    """A file's statements, as rows of subject, property and object, each a number."""

    def __init__(self, quads: Iterable[Any], origin: str) -> None:
        self.numbers: dict[Term, int] = {}
        verbs: dict[NamedNode, int] = {}
        numbers, rows = self.numbers, array("i")
        for count, quad in enumerate(quads, 1):
            rows.append(numbers.setdefault(quad.subject, len(numbers)))
            rows.append(verbs.setdefault(quad.predicate, len(verbs)))
            rows.append(numbers.setdefault(quad.object, len(numbers)))
            check_count(count, "triples", origin, MAX_ROWS)
        self.terms, self.verbs = list(numbers), list(verbs)
        self.rows = np.array(rows, np.int32).reshape(-1, 3)

    def using(self, iris: Iterable[str]) -> list[tuple[int, int, str, int]]:
        """Return the statements with these properties, as row, subject, property and object."""
        wanted = set(iris)
        verbs = [number for number, verb in enumerate(self.verbs) if verb.value in wanted]
        at = np.flatnonzero(np.isin(self.rows[:, 1], verbs))
        found = zip(at.tolist(), self.rows[at].tolist(), strict=True)
        return [(row, u, self.verbs[verb].value, v) for row, (u, verb, v) in found]


def read_rdf(text: str, origin: str, syntax: str) -> Listing:
    """Read statements as edges. One that only gives a thing its name is no edge."""
    found = _parse(text, origin, syntax)
    terms, rows = found.terms, found.rows
    naming = _best_labels(found)
    labels = {terms[node]: _literal(terms[label]) for node, label in naming.items()}
    kept = np.ones(len(rows), bool)
    kept[[row for row, u, _, v in found.using(_NAMING) if naming.get(u) == v]] = False
    properties = {*found.verbs}
    entities = {term.value: term for term in labels if isinstance(term, NamedNode)}
    for verb in found.verbs:
        parts = _WIKIBASE_PROPERTY.fullmatch(verb.value)
        if parts and (entity := entities.get(f"{parts[1]}/entity/{parts[2]}")) is not None:
            labels.setdefault(verb, labels[entity])
            properties.add(entity)
    if described := [found.numbers[entity] for entity in properties - {*found.verbs}]:
        kept &= ~np.isin(rows[:, 0], described)
    verbs = Texts(_names(found.verbs, labels))
    values = {"predicate": verbs.at(rows[:, 1])}
    if _REIFIES in found.verbs:
        values[DESCRIPTION], spent = _annotations(found, labels, verbs)
        kept[spent] = False
    named = [node for node in naming if terms[node] not in properties]
    used = np.union1d(rows[kept][:, ::2], np.array(named, np.int32))
    nodes = [terms[node] for node in used.tolist()]
    aliases: dict[Term, list[str]] = {}
    for _, u, _, v in found.using(_ALIASES):
        aliases.setdefault(terms[u], []).append(_literal(terms[v]))
    attributes = {"id": [term.value if isinstance(term, NamedNode) else "" for term in nodes]}
    if aliases:
        attributes["aliases"] = ["; ".join(aliases.get(term, ())) for term in nodes]
    return Listing(
        origin=origin,
        names=_names(nodes, labels),
        ends=np.searchsorted(used, rows[kept][:, ::2]).astype(np.int32),
        values={key: column.at(np.flatnonzero(kept)) for key, column in values.items()},
        directed=True,
        relation="predicate",
        attributes=attributes,
    )


def _parse(text: str, origin: str, syntax: str) -> _Statements:
    """Try each of the syntax's parsers, and report the fault of the one that got furthest."""
    name, formats = SYNTAXES[syntax]
    if syntax == "rdf":
        text = text.lstrip()
        check_abbreviations(text, origin)
        text = re.sub(r"\A<\?xml[^>]*>", "", text)  # It names the encoding that the file had.
    elif syntax == "jsonld":
        text = _SCHEMA_ORG.sub(lambda found: found[1] + _SCHEMA_CONTEXT, text)
    elif text.count("<<") > MAX_DEPTH:
        depths = accumulate(1 if sign == "<<" else -1 for sign in re.findall("<<|>>", text))
        if max(depths) > MAX_DEPTH:
            raise too_deep(origin)
    faults = []
    for form in formats:
        base = None if form == RdfFormat.N_QUADS else "file:///"
        try:
            return _Statements(parse(text, form, base_iri=base, lenient=True), origin)
        except SyntaxError as error:
            faults.append(error)
    fault = max(reversed(faults), key=lambda error: error.lineno or 0)
    if "remote context" in fault.msg:
        raise UserError(
            f"{origin} is JSON-LD whose @context is an address, and nothing is fetched. "
            "Paste the context into the file."
        )
    place = f"{origin}, line {fault.lineno}" if fault.lineno else origin
    cause = re.sub(r"^Parser error [^:]*: ", "", fault.msg)
    raise UserError(f"{place}: not valid {name} ({quoted(cause)}). Correct it there.")


def _literal(term: Term) -> str:
    return clean(term.value) if isinstance(term, Literal) else ""


def _best_labels(found: _Statements) -> dict[int, int]:
    """Return the literal that names each node: in English or no language, if there is one."""
    best: dict[int, tuple[int, int, int, int]] = {}
    for row, node, verb, label in found.using(_NAMING):
        if isinstance(term := found.terms[label], Literal) and _literal(term):
            language = (term.language or "en").partition("-")[0]
            rank = {"en": 0, "mul": 1}.get(language, 2), _NAMING.index(verb), row, label
            best[node] = min(rank, best.get(node, rank))
    return {node: rank[-1] for node, rank in best.items()}


def _annotations(
    found: _Statements, labels: dict[Term, str], verbs: Texts
) -> tuple[Texts, list[int]]:
    """Return what RDF 1.2's annotations say of each statement, and the rows that say it."""
    rows, terms = found.rows.tolist(), found.terms
    asserted = {(terms[u], found.verbs[verb], terms[v]): n for n, (u, verb, v) in enumerate(rows)}
    annotated = {}
    for _, reifier, _, triple in found.using([_REIFIES.value]):
        if isinstance(term := terms[triple], Triple):
            annotated[reifier] = asserted.get((term.subject, term.predicate, term.object))
    said: list[list[str]] = [[] for _ in rows]
    spent = []
    for n, (u, verb, v) in enumerate(rows):
        if (row := annotated.get(u)) is not None:
            spent.append(n)
            if found.verbs[verb] != _REIFIES:
                said[row].append(f"{verbs[verb]} {_names([terms[v]], labels)[0]}")
    return Texts(map("; ".join, said)), spent


def _names(terms: Iterable[Term], labels: dict[Term, str]) -> list[str]:
    """Return the shortest readable spelling of each term that no other term has."""
    terms = list(terms)
    blanks = (term for term in terms if isinstance(term, BlankNode))
    unnamed = {term: f"unnamed {n}" for n, term in enumerate(blanks, 1)}

    titles = _titles_with_slashes([term.value for term in terms if isinstance(term, NamedNode)])

    def spelled(term: Term, detail: int) -> str:
        if isinstance(term, Triple):
            return " ".join(spelled(part, detail) for part in term)
        if isinstance(term, Literal):
            text, kind = _literal(term), term.datatype.value
            if detail < 2:
                return text if text and not detail else f'"{text}"'
            if term.language or kind == _STRING:
                return f'"{text}"' + (f"@{term.language.lower()}" if term.language else "")
            return f'"{text}" ({_last_part(kind)})'
        whole = unnamed.get(term, "unnamed") if isinstance(term, BlankNode) else term.value
        short = titles.get(whole) or _last_part(whole)
        name = clean(labels.get(term) or short) or whole
        return (
            name if detail < 2 else f"{name} ({short if detail == 2 and short != name else whole})"
        )

    names = [spelled(term, 0) for term in terms]
    for detail in range(1, 5):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        for n, name in enumerate(names):
            if counts[name] > 1:
                names[n] = spelled(terms[n], detail) if detail < 4 else f"{name} ({n + 1})"
    return names


def _titles_with_slashes(iris: list[str]) -> dict[str, str]:
    """Find the IRIs whose last slash is part of a name, as in AC/DC, and return those names.

    An encyclopedia's titles are whole. Elsewhere, such a name starts with a capital, and stands
    alone in its "folder" while other things stand beside that folder.
    """
    folders = Counter(iri.rpartition("/")[0] for iri in iris)
    titles = {}
    for iri in iris:
        folder = iri.rpartition("/")[0]
        space, _, first = folder.rpartition("/")
        among_names = space in folders or space.endswith(("/resource", "/wiki"))
        if article := _ARTICLE.fullmatch(iri):
            titles[iri] = unquote(article[1])
        elif first[:1].isupper() and folders[folder] == 1 and among_names and "#" not in iri:
            titles[iri] = unquote(iri[len(space) + 1 :]).rstrip("/")
    return titles


def _last_part(iri: str) -> str:
    """Return the end of an IRI."""
    stem = iri.rstrip("/#")
    cut = max(stem.rfind("#"), stem.rfind("/"))
    return unquote(stem[(cut if cut >= 0 else stem.rfind(":")) + 1 :]) or iri
