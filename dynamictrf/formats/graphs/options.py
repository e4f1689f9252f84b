"""What a user can say about a graph file where the file itself leaves doubt."""

from dataclasses import dataclass

from dynamictrf.errors import UserError, unknown

_CHOICES = {
    "format": ("edges", "matrix", "graphml", "gexf", "gml", "dot", "json", "mtx"),
    "parallel": ("min", "max", "sum"),
    "decimal": ("point", "comma"),
    "zero": ("edge", "none"),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. None leaves the choice to the reader."""

    directed: bool | None = None
    columns: str | None = None  # "FROM,TO": names, or positions from 1
    weight: str | None = None  # a name, a position, or "none"
    parallel: str | None = None
    header: bool | None = None
    decimal: str | None = None
    zero: str | None = None
    sheet: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(unknown(f"--{name}", str(getattr(self, name)), choices))
