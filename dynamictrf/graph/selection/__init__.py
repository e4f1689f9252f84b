"""Choosing the edges to show for a question: by learned paths, and by relevance."""
