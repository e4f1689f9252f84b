"""What an arrow means, where a file tells."""

import re
from collections.abc import Sequence

from dynamictrf.readers.graphs.headings import says_depends_on
from dynamictrf.readers.graphs.listing import Listing

DEPENDS_ON, COMES_BEFORE = "depends on", "comes before"
TURNED = {DEPENDS_ON: "is needed by", COMES_BEFORE: "comes after"}

# Tools that point an arrow from a thing to what it needs, by how they spell every node.
_DEPENDENT_NAMES = re.compile(
    r"(?P<maven>[\w.-]+:[\w.-]+:(?:jar|war|ear|pom|aar|bundle|[\w-]+-(?:jar|plugin)):\S+.*)"
    r"|(?P<bazel>(?:@[\w@.+~-]*)?//[\w./+-]*:.+)"
    r"|(?P<script>\S+\.(?:[cm]?js|[jt]sx|ts|vue))"
    r"|(?P<crate>[\w-]+ v\d+\.\d+\.\d+\S*(?: \(.*\))?)",
    re.DOTALL,
)
_GO_MODULE = re.compile(r"\S+@(?:v\d+\.\d+\.\d+\S*|(?:go)?1\.\d+\S*)")


def meaning(listing: Listing, relations: Sequence[str]) -> str | None:
    """Return the words for an edge from u to v, as in "u depends on v", given the labels."""
    if listing.arrow or not len(listing.ends):
        return listing.arrow
    if relations and all(map(says_depends_on, relations)):
        return DEPENDS_ON
    names = listing.names
    if listing.directed and all(map(_DEPENDENT_NAMES.fullmatch, names)):
        return DEPENDS_ON
    # `go mod graph` gives a version to all but the module itself.
    return DEPENDS_ON if all(_GO_MODULE.fullmatch(names[v]) for v in listing.pairs[:, 1]) else None
