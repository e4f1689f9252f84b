"""GRE, statistics, baselines and the report."""
