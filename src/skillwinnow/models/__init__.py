"""Tokenization, term weighting, embeddings and the language model client."""
