"""Reports the robot's contacts with what the camera measured and with what is declared."""

from collections.abc import Iterator

from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.core.findings import Finding, Severity


def check_collisions(context: CheckContext) -> Iterator[Finding]:
    """Yield a finding for each contact, which blocks unless the contact is allowed."""
    for contact in context.contacts:
        yield Finding(
            "contact",
            Severity.INFO if contact.is_allowed else Severity.UNSAFE,
            f"{contact.link} {contact.description} at {contact.time:.2f} s.",
            link=contact.link,
            object=contact.instance_id,
            time=contact.time,
            position=contact.position,
            frame=context.robot.base_frame,
            value=contact.distance,
            limit=None if contact.distance is None else context.settings.contact_margin,
            probability=1.0,
        )
