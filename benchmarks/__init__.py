"""Benchmarks, simulators and data set converters. Run `python -m benchmarks --help`."""
