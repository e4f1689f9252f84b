"""The Prefect servers that we start on this machine, and connecting to any server."""
