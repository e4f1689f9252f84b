"""Rules about the source as a whole, beyond the layers that import-linter checks."""

import grimp
import networkx as nx


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    source = grimp.build_graph("dynamictrf", cache_dir=None)
    imports = nx.DiGraph({m: source.find_modules_directly_imported_by(m) for m in source.modules})
    assert imports.has_edge("dynamictrf.problems", "dynamictrf.question")
    assert [group for group in nx.strongly_connected_components(imports) if len(group) > 1] == []
