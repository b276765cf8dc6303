"""Run one skill call in a worker process or thread."""
