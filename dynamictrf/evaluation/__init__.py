"""From graded replies and routers' choices to statistics, a verdict and the report."""
