"""The names that `reasoners.local.files` has taken over."""

from dynamictrf.reasoners.local.files import check_local, local_identity

__all__ = ["check_local", "local_identity"]
