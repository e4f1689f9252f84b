"""Pictures of a graph: their DOT source, their layout and their pixels."""
