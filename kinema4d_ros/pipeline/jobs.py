"""Plans that wait for the checker: each is answered exactly once, and in time."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.prediction.world_model import Prediction

MAX_WAITING_GOALS = 64


@dataclass(frozen=True, eq=False)
class StampedPrediction:
    """A prediction, its observation's `stamp` (ns) and optical `frame`, and the clouds' `stride`."""

    prediction: Prediction
    stamp: int
    frame: str
    stride: int


@dataclass(eq=False)
class Job:
    """A plan's message, and whom to tell. `on_provisional` may come before the answer.

    A goal's verdict is confirmed against later depth; a preview's is not. `on_frames`, if given, asks
    for the Kinema4D model's frames even where the verdict does not need them.
    """

    message: Any
    on_answer: Callable[[Verdict, StampedPrediction | None], object]
    on_provisional: Callable[[Verdict, StampedPrediction | None], object]
    on_stage: Callable[[str], None] = lambda stage: None
    is_cancelled: Callable[[], bool] = lambda: False
    is_preview: bool = False
    on_frames: Callable[[StampedPrediction | None], None] | None = None
    digest: str = ""
    arrived: float = field(default_factory=time.monotonic)
    is_answered: bool = False
    _speaking: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, verdict: Verdict, clip: StampedPrediction | None = None) -> None:
        """Only the first answer counts, from whichever thread."""
        with self._speaking:
            if not self.is_answered:
                self.is_answered = True
                timings = {**verdict.timings, "in_predictor": time.monotonic() - self.arrived}
                self.on_answer(replace(verdict, timings=timings), clip)

    def answer_provisionally(self, verdict: Verdict, clip: StampedPrediction | None) -> None:
        """Say what is known so far, unless the answer is out: the last word must be the answer."""
        with self._speaking:
            if not self.is_answered:
                self.on_provisional(verdict, clip)

    def doubt(self, reason: str, kind: str = "bad_input") -> None:
        """Answer `unknown`."""
        self.answer(Verdict((Finding(kind, False, reason),), trajectory_hash=self.digest))


class Jobs:
    """Goals go first, in order. Of the previews only the newest is kept."""

    def __init__(self) -> None:
        self._goals: deque[Job] = deque()
        self._preview: Job | None = None
        self._in_hand: Job | None = None
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._goals) + (self._preview is not None)

    def add(self, job: Job) -> None:
        """Queue a plan, or answer `unknown` at once if the queue is full."""
        with self._changed:
            if job.is_preview:
                self._preview = job
            elif len(self._goals) < MAX_WAITING_GOALS:
                self._goals.append(job)
            else:
                job.doubt(f"{MAX_WAITING_GOALS} plans are waiting already: send this one again.", "deadline")
            self._changed.notify()

    def take(self, seconds: float) -> Job | None:
        """The next plan, if one comes in time."""
        with self._changed:
            self._in_hand = None
            self._changed.wait_for(self.__len__, seconds)
            if self._goals:
                self._in_hand = self._goals.popleft()
            else:
                self._in_hand, self._preview = self._preview, None
            return self._in_hand

    def expire(self, deadline: float, closing: bool = False) -> None:
        """Answer what is cancelled or over `deadline` seconds old, even if the checker is stuck on it."""
        with self._changed:
            for job in filter(None, (self._in_hand, self._preview, *self._goals)):
                if closing:
                    job.doubt("The check was cancelled. The predictor is shutting down.", "deadline")
                elif job.is_cancelled():
                    job.doubt("The check was cancelled.", "deadline")
                elif time.monotonic() - job.arrived > deadline:
                    job.doubt(f"There was no verdict within the deadline of {deadline:g} s.", "deadline")
            self._goals = deque(job for job in self._goals if not job.is_answered)
