"""Term weighting for lexical search and similarity."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def compute_idf(
    document_count: int,
    document_frequency: ArrayLike,
    *,
    count_smoothing: float = 1.0,
    frequency_smoothing: float = 0.5,
) -> NDArray[np.float64]:
    """Compute the smoothed inverse document frequency (IDF). The defaults give BM25's IDF.

    Args:
        document_count: The number of documents in the collection.
        document_frequency: For each term, the number of documents that contain it.
        count_smoothing: The pseudo-count added to `document_count`.
        frequency_smoothing: The pseudo-count added to `document_frequency`.

    Returns:
        The natural logarithm of the smoothed count over the smoothed frequency, per term.
    """
    smoothed_frequency = np.asarray(document_frequency, np.float64) + frequency_smoothing
    return np.log((document_count + count_smoothing) / smoothed_frequency)
