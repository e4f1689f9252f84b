from dynamictrf.readers.numbers import is_number

__all__ = ["is_number"]
