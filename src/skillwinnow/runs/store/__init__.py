"""The persistent run store of a library, and ingestion into it."""
