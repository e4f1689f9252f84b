"""Pictures of a graph: their DOT source, their layout and their pixels."""

NAMED = "named"  # the class of the DOT source of a graph with names
