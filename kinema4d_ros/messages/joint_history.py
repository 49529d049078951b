"""Keeps the last seconds of every joint's position, merged by name from any number of publishers."""

import bisect
import math
from collections.abc import Collection, Iterator, Sequence

STILL_TOLERANCE = {"rad": 0.01, "m": 0.003}
"""A joint that stays within this, in its unit, has not moved."""
_HISTORY_NS = 5 * 10**9
_MIN_PERIOD_NS = 10**6  # states that come in a burst tell no speed


class JointHistory:
    """Records joint states and interpolates them. Stamps are nanoseconds; positions are rad or m."""

    def __init__(self) -> None:
        self._samples: dict[str, list[tuple[int, float]]] = {}

    def add(self, stamp: int, names: Sequence[str], positions: Sequence[float]) -> None:
        """Record a joint state. One whose lists differ in length is dropped, as is a NaN."""
        if len(names) != len(positions):
            return
        for name, position in zip(names, positions, strict=True):
            if math.isfinite(position):
                samples = self._samples.setdefault(name, [])
                if samples and stamp < samples[-1][0] - _HISTORY_NS:
                    samples.clear()  # the clock jumped back
                bisect.insort(samples, (stamp, position))
                if samples[0][0] < stamp - 2 * _HISTORY_NS:
                    del samples[: bisect.bisect_left(samples, (stamp - _HISTORY_NS,))]

    def latest(self) -> dict[str, tuple[int, float]]:
        """Return each joint's newest stamp and position."""
        return {name: samples[-1] for name, samples in self._samples.items()}

    def earliest(self) -> dict[str, int]:
        """Return the stamp from which each joint's positions are still held."""
        return {name: samples[0][0] for name, samples in self._samples.items()}

    def since(self, stamp: int) -> Iterator[tuple[str, float]]:
        """Yield each name and position that was recorded from `stamp` on."""
        for name, samples in self._samples.items():
            for _, position in samples[bisect.bisect_left(samples, (stamp,)) :]:
                yield name, position

    def overshoot(self, name: str, stamp: int) -> float:
        """Return how far (rad or m) a joint goes at its last speed, from its last state until `stamp`."""
        samples = self._samples[name]
        (before, first), (last, second) = samples[max(len(samples) - 2, 0)], samples[-1]
        step = abs(math.remainder(second - first, math.tau))
        return step * max(stamp - last, 0) / max(last - before, _MIN_PERIOD_NS)

    def fresh(self, now: int, max_age: float) -> dict[str, float]:
        """Return the newest position of each joint whose stamp is within `max_age` (s) of `now`."""
        return {
            name: position
            for name, (stamp, position) in self.latest().items()
            if abs(now - stamp) < max_age * 1e9
        }

    def at(self, stamp: int, wrapping: Collection[str] = ()) -> dict[str, float]:
        """Interpolate the positions at `stamp`, clamped at either end. `wrapping` joints may jump a turn."""
        positions = {}
        for name, samples in self._samples.items():
            index = bisect.bisect_left(samples, (stamp,))
            before, first = samples[max(index - 1, 0)]
            after, second = samples[min(index, len(samples) - 1)]
            change = math.remainder(second - first, math.tau) if name in wrapping else second - first
            positions[name] = first + change * (stamp - before) / max(after - before, 1)
        return positions
