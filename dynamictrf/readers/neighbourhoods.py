from dynamictrf.graph.neighbourhood import HOPS, MAX_EDGES

__all__ = ["HOPS", "MAX_EDGES"]
