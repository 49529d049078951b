"""Keeps a history of the TF tree, without tf2."""

import bisect
from typing import Any, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import Array, interpolate_poses, inverse, transform
from kinema4d_ros.messages.fields import stamp_of

_HISTORY_NS = 10 * 10**9  # as in tf2


def pose_of(message: Any) -> Array:
    """Return `parent_T_child`. Raises ValueError unless it is a finite rotation and translation."""
    translation, rotation = message.transform.translation, message.transform.rotation
    numbers = np.array(
        [translation.x, translation.y, translation.z, rotation.x, rotation.y, rotation.z, rotation.w]
    )
    if not np.isfinite(numbers).all():
        raise ValueError("the transform is not finite")
    return transform(Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3])


class Transforms(Protocol):
    """Keeps a history of the TF tree. Stamps are nanoseconds."""

    def add(self, message: Any, static: bool) -> None:
        """Record one edge."""

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """Return `target_T_source` at `stamp`, or the latest for zero.

        It never extrapolates, and raises LookupError instead.
        """
        ...


class NumpyTransforms:
    """Implements `Transforms` in NumPy, with the same answers as tf2."""

    def __init__(self) -> None:
        self._static: dict[str, Any] = {}
        self._moving: dict[str, list[Any]] = {}

    def add(self, message: Any, static: bool) -> None:
        """Record one edge. It is decoded only if a look-up needs it: most never are."""
        child = message.child_frame_id.lstrip("/")
        if static:
            self._static[child] = message
            return
        self._static.pop(child, None)
        history = self._moving.setdefault(child, [])
        bisect.insort(history, message, key=stamp_of)
        del history[: bisect.bisect_left(history, stamp_of(history[-1]) - _HISTORY_NS, key=stamp_of)]

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        """Return `target_T_source`, as `Transforms.lookup` describes."""
        chains = self._ancestry(target), self._ancestry(source)
        common_ancestor = next((frame for frame in chains[0] if frame in chains[1]), None)
        if common_ancestor is None:
            raise LookupError(f"'{target}' and '{source}' are not in one tree")
        edges = [chain[: chain.index(common_ancestor)] for chain in chains]
        moving = [child for child in edges[0] + edges[1] if child not in self._static]
        stamp = stamp or min((stamp_of(self._moving[child][-1]) for child in moving), default=0)
        poses = [np.eye(4), np.eye(4)]
        for side, children in enumerate(edges):
            for child in children:
                try:
                    poses[side] = self._edge(child, stamp) @ poses[side]
                except ValueError as error:
                    raise LookupError(f"the transform of '{child}' is not valid") from error
        return inverse(poses[0]) @ poses[1]

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while chain[-1] in self._static or chain[-1] in self._moving:
            edge = self._static.get(chain[-1]) or self._moving[chain[-1]][-1]
            if (parent := edge.header.frame_id.lstrip("/")) in chain:
                raise LookupError(f"the tree has a loop at '{parent}'")
            chain.append(parent)
        return chain

    def _edge(self, child: str, stamp: int) -> Array:
        if child in self._static:
            return pose_of(self._static[child])
        history = self._moving[child]
        if not stamp_of(history[0]) <= stamp <= stamp_of(history[-1]):
            raise LookupError(f"'{child}' is not known at that time")
        after = bisect.bisect_left(history, stamp, key=stamp_of)
        if stamp_of(history[after]) == stamp:
            return pose_of(history[after])
        pair = history[after - 1 : after + 1]
        times = np.array([(stamp_of(edge) - stamp) / 1e9 for edge in pair])
        return interpolate_poses(times, np.array([pose_of(edge) for edge in pair]), np.zeros(1))[0]
