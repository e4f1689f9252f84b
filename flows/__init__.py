"""Prefect flows: the order of the stages and the hand-offs between them.

Each is in the module of its name: `from dynamictrf.flows.rebuild import rebuild`.
"""

from dynamictrf.telemetry import turn_telemetry_off

turn_telemetry_off()  # Prefect sends its first event as it is imported.
