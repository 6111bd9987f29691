"""Benchmarks against other libraries. `scripts/benchmark` installs them and runs this package."""
