"""Benchmarks beside the peers. Run `make bench`."""
