"""Louvain community detection on a weighted, undirected graph.

Reference: Blondel, Guillaume, Lambiotte and Lefebvre, "Fast unfolding of communities in large
networks" (2008). Nodes move in random batches, so that each sweep is one sparse product.
"""

import numpy as np
from scipy import sparse

from skillwinnow.estimation.statistics import Array, encode_one_hot, find_row_maxima

MAX_SWEEPS = 30


def detect_communities(
    adjacency: sparse.csr_array, resolution: float, max_levels: int = 10
) -> Array:
    """Partition a graph by greedy maximization of modularity.

    Args:
        adjacency: Symmetric, non-negative edge weights.
        resolution: The factor on the expected edge weight; higher values give smaller communities.
        max_levels: The number of times that communities become the nodes of a coarser graph.

    Returns:
        Each node's community, numbered from 0. An isolated node is a community of its own.
    """
    rng = np.random.default_rng(0)
    membership = np.arange(adjacency.shape[0])
    for _ in range(max_levels if adjacency.nnz else 0):
        labels, community = np.unique(_move_nodes(adjacency, resolution, rng), return_inverse=True)
        if len(labels) == adjacency.shape[0]:
            break
        membership = community[membership]
        indicator = encode_one_hot(community, len(labels))
        adjacency = (indicator.T @ adjacency @ indicator).tocsr()
    return membership


def _move_nodes(adjacency: sparse.csr_array, resolution: float, rng: np.random.Generator) -> Array:
    """Move nodes to the neighboring community with the largest modularity gain."""
    node_count = adjacency.shape[0]
    degree = adjacency.sum(axis=1)
    penalty = resolution * degree / degree.sum()
    edges = adjacency - sparse.diags_array(adjacency.diagonal())
    community = np.arange(node_count)
    for _ in range(MAX_SWEEPS):
        volume = np.bincount(community, degree, node_count)
        gain = edges @ encode_one_hot(community, node_count)
        node = np.repeat(np.arange(node_count), np.diff(gain.indptr))
        is_current = gain.indices == community[node]
        current_gain = np.bincount(node, gain.data * is_current, node_count)
        current_gain = current_gain - penalty * (volume[community] - degree)
        gain.data -= penalty[node] * (volume[gain.indices] - is_current * degree[node])
        target, best_gain = find_row_maxima(gain)
        improves = (target >= 0) & (best_gain > current_gain + 1e-9 * degree)
        if not improves.any():
            break
        # If all nodes moved at once, two neighbors could swap communities forever.
        moves = improves & (rng.random(node_count) < 0.5)
        community[moves] = target[moves]
    return community
