"""Converts a verdict to diagnostics, to markers and to an action's result."""

import json
from collections.abc import Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from moveit_msgs.msg import MoveItErrorCodes
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.ros.conversion.messages import header

_LEVELS = {"safe": DiagnosticStatus.OK, "unknown": DiagnosticStatus.WARN, "unsafe": DiagnosticStatus.ERROR}
_COLORS = {"safe": (0.2, 0.8, 0.3), "unknown": (1.0, 0.7, 0.1), "unsafe": (0.95, 0.15, 0.1)}
_CODES = {
    "safe": MoveItErrorCodes.SUCCESS,
    "unknown": MoveItErrorCodes.FAILURE,
    "unsafe": MoveItErrorCodes.INVALID_MOTION_PLAN,
}


def status_message(name: str, level: bytes, text: str, values: Mapping[str, Any]) -> DiagnosticStatus:
    """Return one status. Values that are not text are written as JSON."""
    pairs = [KeyValue(key=key, value=v if isinstance(v, str) else json.dumps(v)) for key, v in values.items()]
    return DiagnosticStatus(level=level, name=name, message=text, values=pairs)


def verdict_message(verdict: Verdict, goal_id: str, now: int) -> DiagnosticArray:
    """Return the verdict's status, then one per finding. `goal_id` is empty for a preview."""
    fields = verdict.to_dict()
    findings, summary = fields.pop("findings"), fields.pop("summary")
    statuses = [status_message("verdict", _LEVELS[verdict.status], summary, fields | {"goal_id": goal_id})]
    for finding, values in zip(verdict.findings, findings, strict=True):
        statuses.append(status_message(finding.kind, _LEVELS[finding.status], values.pop("message"), values))
    return DiagnosticArray(header=header(now), status=statuses)


def error_code(verdict: Verdict) -> MoveItErrorCodes:
    """Return a code that is SUCCESS only if the verdict is safe. Its message is the verdict's JSON."""
    return MoveItErrorCodes(val=_CODES[verdict.status], message=verdict.to_json(), source="kinema4d")


def verdict_of(code: MoveItErrorCodes, executed: bool = False) -> Verdict:
    """Invert `error_code`. Only where the plan was `executed` may a safe one have failed."""
    try:
        verdict = Verdict.from_dict(json.loads(code.message))
        if verdict.status == "safe" and code.val != MoveItErrorCodes.SUCCESS and not executed:
            raise ValueError(f"it is safe, but has the error code {code.val}")
    except ValueError as error:
        raise InputError(
            f"The predictor's answer cannot be read ({error}): run the same release on both sides."
        ) from error
    return verdict


def marker_message(verdict: Verdict, frame: str, now: int) -> MarkerArray:
    """Return a sphere and a label for each finding with a position, and the status over the robot's base."""
    markers = [Marker(header=header(now, frame), action=Marker.DELETEALL)]

    def add(kind: int, status: str, position: tuple[float, ...], size: float, text: str = "") -> None:
        marker = Marker(header=header(now, frame), ns="findings", id=len(markers), type=kind, text=text)
        red, green, blue = _COLORS[status]
        marker.color, marker.frame_locked = ColorRGBA(r=red, g=green, b=blue, a=0.9), True
        marker.pose.position.x, marker.pose.position.y, marker.pose.position.z = position
        marker.scale.x = marker.scale.y = marker.scale.z = size
        markers.append(marker)

    add(Marker.TEXT_VIEW_FACING, verdict.status, (0.0, 0.0, 1.0), 0.1, verdict.status.upper())
    labels: dict[tuple[float, ...], int] = {}
    for finding in verdict.findings:
        if finding.position is not None:
            x, y, z = finding.position
            labels[finding.position] = line = labels.get(finding.position, 0) + 1
            when = "" if finding.time is None else f" {finding.time:.1f}s {finding.probability or 1:.0%}"
            add(Marker.SPHERE, finding.status, finding.position, 0.03)
            add(Marker.TEXT_VIEW_FACING, finding.status, (x, y, z + 0.04 * line), 0.03, finding.kind + when)
    return MarkerArray(markers=markers)
