"""Users' own problems, text forms and graph families. docs/extending.md has the contract."""
