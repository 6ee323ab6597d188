"""The inner loops of sums over pairs, compiled by numba. Import this module on first use."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def dominance_sums(
    order: np.ndarray,
    source_key: np.ndarray,
    query_key: np.ndarray,
    slot: np.ndarray,
    bound: np.ndarray,
    values: np.ndarray,
    size: int,
) -> np.ndarray:
    """`out[i] = sum(values[j] if source_key[j] < query_key[i] and 0 <= slot[j] < bound[i])`.

    `order` sorts both keys upwards and `values` is (n, d). A Fenwick tree over the `size` slots
    makes the cost n d log n.
    """
    n, d = values.shape
    tree = np.zeros((size + 1, d))
    out = np.zeros((n, d))
    entered = 0
    for i in order:
        while entered < n and source_key[order[entered]] < query_key[i]:
            j = order[entered]
            entered += 1
            node, source = slot[j] + 1, values[j]
            while 0 < node <= size:
                target = tree[node]
                for column in range(d):
                    target[column] += source[column]
                node += node & -node
        node, target = bound[i], out[i]
        while node > 0:
            source = tree[node]
            for column in range(d):
                target[column] += source[column]
            node -= node & -node
    return out


@njit(cache=True, nogil=True)
def dominance_moments(
    order: np.ndarray,
    source_key: np.ndarray,
    query_key: np.ndarray,
    slot: np.ndarray,
    bound: np.ndarray,
    values: np.ndarray,
    size: int,
) -> np.ndarray:
    """`dominance_sums` of the two columns 1 and `values`, as (2, n), without the inner loop."""
    n = len(values)
    tree = np.zeros((size + 1, 2))
    out = np.zeros((2, n))
    entered = 0
    for i in order:
        while entered < n and source_key[order[entered]] < query_key[i]:
            j = order[entered]
            entered += 1
            node, value = slot[j] + 1, values[j]
            while 0 < node <= size:
                tree[node, 0] += 1.0
                tree[node, 1] += value
                node += node & -node
        node, count, total = bound[i], 0.0, 0.0
        while node > 0:
            count += tree[node, 0]
            total += tree[node, 1]
            node -= node & -node
        out[0, i], out[1, i] = count, total
    return out


@njit(cache=True, nogil=True)
def level_pairs(level: np.ndarray, first: np.ndarray, before: np.ndarray, size: int) -> np.ndarray:
    """Count pairs by (later level, earlier level). `first` holds the events' levels in order."""
    counts = np.zeros((size, size))
    passed = np.zeros(size)
    entered = 0
    for i in range(len(level)):
        while entered < before[i]:
            passed[first[entered]] += 1.0
            entered += 1
        for other in range(size):
            counts[level[i], other] += passed[other]
    return counts


@njit(cache=True, nogil=True)
def midrank_sums(
    order: np.ndarray,
    key: np.ndarray,
    slot: np.ndarray,
    bound: np.ndarray,
    values: np.ndarray,
    size: int,
) -> np.ndarray:
    """`dominance_sums` of one column with one key, in which an equal key counts one half."""
    n = len(order)
    key, slot, bound, values = key[order], slot[order], bound[order], values[order]
    tree, out = np.zeros(size + 1), np.zeros(n)
    start = 0
    while start < n:
        stop = start + 1
        while stop < n and key[stop] == key[start]:
            stop += 1
        if stop - start > 1:
            for i in range(start, stop):
                out[order[i]] = _prefix(tree, bound[i])
        for i in range(start, stop):
            node = slot[i] + 1
            while 0 < node <= size:
                tree[node] += values[i]
                node += node & -node
        for i in range(start, stop):
            total = _prefix(tree, bound[i])
            out[order[i]] = (out[order[i]] + total) / 2 if stop - start > 1 else total
        start = stop
    return out


@njit(cache=True, nogil=True, inline="always")
def _prefix(tree: np.ndarray, node: int) -> float:
    total = 0.0
    while node > 0:
        total += tree[node]
        node -= node & -node
    return total
