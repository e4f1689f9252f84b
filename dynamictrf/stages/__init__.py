"""The stages of an experiment as plain functions, with no Prefect."""
