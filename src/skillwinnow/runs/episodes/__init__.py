"""Episodes: the intermediate form of third-party logs, and their assembly into runs."""
