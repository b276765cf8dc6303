"""Chains of skill calls."""
