"""Text forms of a graph: in prose, or in a file format or query language."""
