"""The benchmarks. `make bench` runs them; docs/benchmarks.md has the figures and the method."""
