from dynamictrf.routers.base import load_router
from dynamictrf.settings.router import ROUTERS as KINDS

__all__ = ["KINDS", "load_router"]
