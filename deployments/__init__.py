"""Deployments, schedules and work pools, as code."""
