"""Turning off the telemetry of Prefect and of the Hugging Face libraries."""

import os

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def turn_telemetry_off() -> None:
    """Turn it off for this process and for those that it starts."""
    os.environ.update(TELEMETRY_OFF)
