"""Speed and memory against the loopback server. docs/performance.md gives the method."""
