"""Build the public data sets from their upstream repositories, at pinned commits."""
