"""Decodes the occupied cells of the planning scene's octomap."""

from functools import lru_cache

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array

_TREE_DEPTH = 16


@lru_cache(maxsize=1)
def occupied_cells(data: bytes, binary: bool) -> Array:
    """Return the centre x, y, z and the side of each occupied leaf, [N, 4], in units of the resolution."""
    stream = np.frombuffer(data, np.uint8).copy()
    cells = np.empty((4 * len(stream) if binary else len(stream) // 5, 4), dtype=np.float32)
    count = _decode(stream, binary, cells)
    if count < 0:
        raise InputError("The planning scene's octomap is cut short or damaged: save it whole, or clear it.")
    return cells[:count].copy()


@kernel
def _decode(stream: Array, binary: bool, cells: Array) -> int:
    """Fill `cells` and count them, or give -1 if the stream is not one whole tree.

    Nodes come depth first. In the binary form an inner node is two bits a child: 1 for free, 2 for
    occupied, 3 for inner. In the full form any node is its float32 log-odds, and one bit a child.
    """
    pending = [(0.0, 0.0, 0.0, float(2**_TREE_DEPTH))]
    cursor, count, node_bytes = 0, 0, 2 if binary else 5
    while pending:
        x, y, z, side = pending.pop()
        if cursor + node_bytes > len(stream) or side < 1:
            return -1
        children = int(stream[cursor]) + 256 * int(stream[cursor + 1]) if binary else int(stream[cursor + 4])
        # Occupied is a log-odds of zero or more, which the float's sign bit tells.
        if not binary and children == 0 and stream[cursor + 3] < 128:
            cells[count, 0], cells[count, 1], cells[count, 2], cells[count, 3] = x, y, z, side
            count += 1
        cursor += node_bytes
        for child in range(7, -1, -1):
            code = (children >> 2 * child) & 3 if binary else 3 * ((children >> child) & 1)
            u = x + side / 4 * (1 if child & 1 else -1)
            v = y + side / 4 * (1 if child & 2 else -1)
            w = z + side / 4 * (1 if child & 4 else -1)
            if code == 3:
                pending.append((u, v, w, side / 2))
            elif code == 2:
                cells[count, 0], cells[count, 1], cells[count, 2], cells[count, 3] = u, v, w, side / 2
                count += 1
    return count if cursor == len(stream) else -1
