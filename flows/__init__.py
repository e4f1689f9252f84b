"""Prefect flows: the order of the stages and the hand-offs between them.

Each is in the module of its name: `from dynamictrf.flows.rebuild import rebuild`.
"""
