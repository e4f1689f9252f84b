"""The graph problems: generate, solve, check."""
