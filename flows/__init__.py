"""Prefect flows: the order of the stages and the hand-offs between them."""
