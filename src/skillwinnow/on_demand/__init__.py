"""Offer unlisted skills for the requests that they fit.

Hosts start `python -m skillwinnow.on_demand` for every prompt, so that path imports neither Typer
nor the library parser. That path is `__main__`, `catalog`, `commands` and `offers`.
"""
