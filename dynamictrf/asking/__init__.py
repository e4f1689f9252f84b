"""Answering a question about a graph of the user's own."""
