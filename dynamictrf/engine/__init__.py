"""The call loop: cache, limits, retries and budget."""
