"""Load logs of native run records: small ones in Python, large ones through DuckDB."""
