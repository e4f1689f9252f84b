"""Questions with known answers, made from a graph alone."""
