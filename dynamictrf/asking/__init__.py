"""Answering a question about a user's own graph."""
