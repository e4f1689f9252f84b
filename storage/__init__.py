"""The store: replies, pictures, ledgers and published versions. No Prefect."""
