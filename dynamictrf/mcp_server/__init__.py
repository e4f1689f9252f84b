"""The server that gives agents and other languages a graph's contexts, schema and queries."""
