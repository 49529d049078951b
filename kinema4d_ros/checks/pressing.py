"""States the one rule for declared shapes that meet: they may part, but never press further."""

import math
from collections.abc import Callable, Iterable

from kinema4d_ros.robot.penetration import Penetration

CONTACT_TOLERANCE_M = 0.001  # the depth that counts as no press, for the noise of the joints
MAX_PENETRATION_M = 0.008  # by which an allowed contact may go into something fixed


def first_press(
    penetrations: Iterable[Penetration],
    allowed_depth: Callable[[Penetration], float],
    beyond_start: float = CONTACT_TOLERANCE_M,
) -> Penetration | None:
    """Return the first contact that is deeper than its `allowed_depth` (m).

    Shapes that start in contact may also keep that depth, and go `beyond_start` (m), until they part.
    """
    kept_depth = -math.inf
    for index, contact in enumerate(penetrations):
        if index == 0 and contact.sample == 0 and math.isfinite(contact.depth):
            kept_depth = contact.depth + beyond_start if contact.depth > -CONTACT_TOLERANCE_M else kept_depth
        elif contact.depth < -CONTACT_TOLERANCE_M:
            kept_depth = -math.inf
        elif contact.depth > kept_depth and contact.depth > allowed_depth(contact):
            return contact
    return None
