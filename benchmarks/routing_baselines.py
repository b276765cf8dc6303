"""Plain retrievers to compare the router with."""

import statistics
from collections import Counter, defaultdict

import numpy as np

from skillwinnow.models.encoders import import_onnx_runtime
from skillwinnow.models.hub import ENGLISH_MODEL, PINNED_REVISIONS, download_model
from skillwinnow.models.text import split_identifier, terms


class PlainBm25:
    def __init__(self, library, logged=()):
        """Index names and descriptions, plus the requests in `logged`, keyed by skill."""
        self.names = [skill.name for skill in library]
        logged = dict(logged)
        self.texts = [
            " ".join([split_identifier(s.name), s.description, *logged.get(s.name, ())])
            for s in library
        ]
        term_counts = [Counter(terms(text)) for text in self.texts]
        mean_length = statistics.mean(counts.total() for counts in term_counts)
        postings = defaultdict(dict)
        for row, counts in enumerate(term_counts):
            for term, count in counts.items():
                postings[term][row] = count / (
                    count + 1.5 * (0.25 + 0.75 * counts.total() / mean_length)
                )
        self.postings = {}
        for term, rows in postings.items():
            idf = np.log((len(term_counts) + 1) / (len(rows) + 0.5))
            self.postings[term] = np.array([*rows]), idf * np.array([*rows.values()])

    def compute_scores(self, query):
        scores = np.zeros(len(self.texts))
        for term in self.postings.keys() & terms(query):
            rows, weights = self.postings[term]
            scores[rows] += weights
        return scores

    def compute_hits(self, requests):
        return (
            self.names[self.compute_scores(r["query"]).argmax()] in r["skills"] for r in requests
        )


class PlainHybrid:
    """0.3 z(BM25) + 0.7 z(cosine), on the float32 model with default settings and no padding."""

    def __init__(self, library):
        from tokenizers import Tokenizer

        weights = "onnx/model.onnx"
        directory = download_model(ENGLISH_MODEL, PINNED_REVISIONS[ENGLISH_MODEL], weights)
        tokenizer = Tokenizer.from_file(directory / "tokenizer.json")
        tokenizer.padding = None
        self.tokenizer = tokenizer.compile()
        self.session = import_onnx_runtime().InferenceSession(directory / weights)
        self.bm25 = PlainBm25(library)
        # Only timed, so the skills' vectors need the right shape and no more.
        self.vectors = np.random.default_rng(0).random((len(library), 384), np.float32)

    def route(self, query):
        ids = np.array([self.tokenizer.encode(query).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = self.session.run(None, inputs)[0][0].mean(axis=0)
        parts = self.bm25.compute_scores(query), self.vectors @ (vector / np.linalg.norm(vector))
        lexical, dense = ((part - part.mean()) / (part.std() + 1e-9) for part in parts)
        return np.argpartition(-0.3 * lexical - 0.7 * dense, 5)[:5]
