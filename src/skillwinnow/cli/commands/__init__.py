"""The Typer functions of the commands that `skillwinnow.cli.registry` lists.

A module is also imported for its commands' `--help`, so each function imports the Python API
that it calls in its body.
"""
