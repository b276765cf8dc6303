"""Lenient parsers for JSON, scalar values, timestamps and run records."""
