from math import log

import pytest

from skillwinnow.models.term_weighting import compute_idf


def test_compute_idf_defaults_to_lucene_bm25():
    frequencies = [1, 4, 10]
    expected = [log(1 + (10 - frequency + 0.5) / (frequency + 0.5)) for frequency in frequencies]
    assert compute_idf(10, frequencies) == pytest.approx(expected)
