"""The one rule for declared shapes that meet: they may part, but never press further."""

import math
from collections.abc import Callable, Iterable

from kinema4d_ros.robot.penetration import Contact

PLAY = 0.001  # m of depth that counts as no press, for the noise of the joints
DEEPEST_MEANT = 0.008  # m by which a contact that is meant may go into something fixed


def first_press(
    found: Iterable[Contact], allowed_depth: Callable[[Contact], float], beyond_start: float = PLAY
) -> Contact | None:
    """The first contact that is deeper than its `allowed_depth` (m).

    Shapes that start in contact may also keep that depth, and go `beyond_start` (m), until they part.
    """
    kept = -math.inf
    for index, contact in enumerate(found):
        if index == 0 and contact.sample == 0 and math.isfinite(contact.depth):
            kept = contact.depth + beyond_start if contact.depth > -PLAY else kept
        elif contact.depth < -PLAY:
            kept = -math.inf
        elif contact.depth > kept and contact.depth > allowed_depth(contact):
            return contact
    return None
