"""Calls to a model: the cache, caps, limits, retries and journals. Start at `client`."""
