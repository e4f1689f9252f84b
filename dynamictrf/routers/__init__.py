"""Routers choose a TRF for each question."""
