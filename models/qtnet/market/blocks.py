"""Work through long arrays a block at a time, on every core.

Records are read and written a field at a time, which is quickest while they stay in the cache.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import TypeVar

import numpy as np

from qtnet.compiled import Array

Result = TypeVar("Result")
_BLOCK = 16_384
_LEAST_FOR_THREADS = 16 * _BLOCK
_MOST_THREADS = 4


def in_blocks(count: int, work: Callable[[slice], Result]) -> list[Result]:
    """Give the results in order. Of several failures, the earliest block's is raised."""
    blocks = [slice(first, min(first + _BLOCK, count)) for first in range(0, count, _BLOCK)]
    if count < _LEAST_FOR_THREADS:
        return list(map(work, blocks))
    threads = min(cpu_count() or 1, _MOST_THREADS)
    # Each thread has a stretch of its own, so that two never wait for one page of memory.
    share = -(-len(blocks) // threads)
    stretches = (blocks[first : first + share] for first in range(0, len(blocks), share))
    with ThreadPoolExecutor(threads) as pool:
        done = pool.map(lambda stretch: list(map(work, stretch)), stretches)
        return [result for results in done for result in results]


def where_pairs(rows: Array, test: Callable[[Array, Array], Array]) -> Array:
    """Give the index of each row for which `test(the row before, the row)` holds."""
    before, after = rows[:-1], rows[1:]

    def find(block: slice) -> Array:
        return np.flatnonzero(test(before[block], after[block])) + int(block.start) + 1

    return np.concatenate([np.zeros(0, np.int64), *in_blocks(len(after), find)])
