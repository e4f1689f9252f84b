"""How large a user's file may be, and the errors for one that is larger."""

from dynamictrf.errors import UserError

# Tables and RDF go straight into arrays.
MAX_GRAPH_BYTES = 2_000_000_000
MAX_ROWS = 20_000_000
MAX_CELLS = 120_000_000
# The other formats are parsed into Python objects, which take some twenty times the memory.
MAX_DOCUMENT_BYTES = 300_000_000
MAX_DOCUMENT_ITEMS = 3_000_000
MAX_DOCUMENT_VALUES = 30_000_000
MAX_DEPTH = 100


def check_count(count: int, noun: str, origin: str, limit: int = MAX_DOCUMENT_ITEMS) -> None:
    """Refuse a file that has more than `limit` lines, edges or nodes."""
    if count > limit:
        advice = f"Save it as a table, which may have {MAX_ROWS:,} rows."
        advice = advice if limit < MAX_ROWS else "Pass a part."
        raise UserError(f"{origin} has more than the limit of {limit:,} {noun}. {advice}")


def check_cells(count: int, origin: str, limit: int = MAX_DOCUMENT_VALUES) -> None:
    """Refuse a file that has more than `limit` cells or attribute values."""
    if count > limit:
        raise UserError(
            f"{origin} has more than the limit of {limit:,} cells. "
            "Keep only the columns that the questions need."
        )


def too_deep(origin: str) -> UserError:
    """Return the error for a document that nests too deeply."""
    return UserError(f"{origin} nests deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
