"""Does the robot meet an object of the planning scene, whether or not the camera sees it?"""

import numpy as np

from kinema4d_ros.safety.contact import approaches
from kinema4d_ros.safety.findings import Finding, place
from kinema4d_ros.safety.intent import is_meant
from kinema4d_ros.safety.sweep import Obstacles, Sweep
from kinema4d_ros.scene.perception import FIXED


def check_known_objects(sweep: Sweep) -> list[Finding]:
    """The first touch of each. There is no margin, since MoveIt plans right up to them.

    One that the camera sees as a loose object is judged as that.
    """
    robot, findings = sweep.scene.robot, []
    for known in sweep.known_objects:
        if known.loose is not None:
            continue
        obstacles, hits = Obstacles.of(known.surface, np.full(len(known.surface), FIXED)), []
        for solid in sweep.solids:
            if not sweep.planning.allows(robot.planning_name(solid.link), known.name):
                when = approaches(sweep, solid, obstacles, 0.0)[0]
                at = np.flatnonzero(when >= 0)
                at = at[~is_meant(sweep, solid, obstacles.points[at], obstacles.owners[at])]
                hits += [(when[first], solid.link, first) for first in at[np.argsort(when[at])[:1]]]
        if hits:
            sample, link, index = min(hits)
            name, time = robot.link_names[link], float(sweep.times[sample])
            message = f"{name} touches the planning scene's '{known.name}' at {time:.2f} s."
            where = place(obstacles.points[index])
            findings.append(
                Finding(
                    "contact",
                    True,
                    message,
                    name,
                    time=time,
                    position=where,
                    frame=robot.base_frame,
                    probability=1.0,
                )
            )
    return findings
