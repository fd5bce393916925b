"""Helpers behind ./dev, shared by the demo, the tests and the benchmarks."""
