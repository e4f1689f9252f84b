"""A graph in arrays, and what is done with it: linking names, selecting edges and queries."""
