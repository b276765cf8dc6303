"""Tracing formats. Each reader yields `Span` objects, which `conversion` makes episodes."""
