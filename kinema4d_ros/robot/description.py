"""Reads a URDF's links, joints and geometry into plain data."""

import xml.etree.ElementTree as ElementTree
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros import bounds
from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array, transform, unit

JOINT_KINDS = ("fixed", "revolute", "continuous", "prismatic")


@dataclass(frozen=True, eq=False)
class Visual:
    """A `box` (sides), `cylinder` (radius, length), `sphere` (radius) or `mesh` (scale per axis)."""

    kind: str
    size: Array
    filename: str
    link_T_visual: Array
    color: Array | None


@dataclass(frozen=True, eq=False)
class Joint:
    """Limits are SI, and infinite where the URDF gives none.

    `mimic` is the joint that this one follows, with the multiplier and the offset.
    """

    name: str
    kind: str
    parent: str
    child: str
    parent_T_joint: Array
    axis: Array
    lower: float
    upper: float
    velocity: float
    effort: float
    mimic: tuple[str, float, float] | None
    damping: float = 0.0
    friction: float = 0.0

    @property
    def unit(self) -> str:
        """The unit of its position."""
        return "m" if self.kind == "prismatic" else "rad"


@dataclass(frozen=True, eq=False)
class Inertial:
    """Mass (kg), and the inertia tensor [3, 3] (kg m^2) in a frame at the centre of mass."""

    mass: float
    link_T_centre: Array
    tensor: Array


@dataclass(frozen=True, eq=False)
class Description:
    """Each link's geometry, with the root first and parents before children, and the joints."""

    links: Mapping[str, tuple[Visual, ...]]
    joints: tuple[Joint, ...]
    inertials: Mapping[str, Inertial]


def parse_xml(text: str, what: str) -> Element:
    """The top element. Entities are refused, since a few lines of them can expand to gigabytes."""
    bounds.require_at_most(len(text), bounds.XML_BYTES, f"The {what} has {{}} characters", "shorten it")
    if "<!ENTITY" in text:
        raise InputError(f"The {what} declares an XML entity: write its value out, or use a xacro property.")
    try:
        return ElementTree.fromstring(text.lstrip("\ufeff \t\r\n"))
    except ElementTree.ParseError as error:
        raise InputError(f"The {what} is not valid XML: {error}.") from error


def parse_urdf(text: str) -> Description:
    """Parse URDF text. A link without visuals is described by its collision geometry."""
    root = parse_xml(text, "URDF")
    if root.tag != "robot":
        raise InputError(f"The URDF's top element is <{root.tag}>, where <robot> is needed.")
    if any("xacro}" in element.tag for element in root.iter()):
        raise InputError("The robot description still holds xacro macros: expand it with `xacro`.")
    bounds.require_at_most(
        len(root.findall("link")), bounds.LINKS, "The URDF has {} links", "merge fixed ones"
    )
    palette = {
        material.get("name", ""): _numbers(color, "rgba", 4)
        for material in root.iter("material")
        if (color := material.find("color")) is not None
    }
    links = {
        _text(link, "name"): tuple(
            _visual(shape, palette) for shape in link.findall("visual") or link.findall("collision")
        )
        for link in root.findall("link")
    }
    joints = [_joint(joint) for joint in root.findall("joint")]
    order = _tree_order(list(links), joints)
    joints.sort(key=lambda joint: order.index(joint.child))
    inertials = {
        _text(link, "name"): _inertial(inertial)
        for link in root.findall("link")
        if (inertial := link.find("inertial")) is not None
    }
    return Description({name: links[name] for name in order}, tuple(joints), inertials)


def parse_srdf(text: str) -> frozenset[frozenset[str]]:
    """The pairs of links that an SRDF allows to touch."""
    root = parse_xml(text, "SRDF")
    return frozenset(
        frozenset((pair.get("link1", ""), pair.get("link2", ""))) for pair in root.iter("disable_collisions")
    )


def _tree_order(links: list[str], joints: list[Joint]) -> list[str]:
    for joint in joints:
        for link in (joint.parent, joint.child):
            if link not in links:
                raise InputError(f"The URDF's joint '{joint.name}' names a missing link '{link}'.")
    if not links:
        raise InputError("The URDF has no links: generate it again, or give the file that holds them.")
    children = {joint.child for joint in joints}
    order = [link for link in links if link not in children]
    if len(order) != 1:
        raise InputError(f"The URDF needs exactly one root link, and has {order}: join them.")
    if len(children) == len(joints):
        for parent in order:
            order += [joint.child for joint in joints if joint.parent == parent]
    if len(order) != len(links):
        raise InputError("The URDF's joints form a loop: give each link one parent.")
    return order


def _text(element: Element, attribute: str) -> str:
    value = element.get(attribute)
    if value is None:
        raise InputError(f"A <{element.tag}> in the URDF lacks its '{attribute}'.")
    return value


def _child(element: Element, tag: str) -> Element:
    child = element.find(tag)
    if child is None:
        raise InputError(f"The URDF's <{element.tag}> {element.get('name', '')} lacks a <{tag}>.")
    return child


def _numbers(element: Element | None, attribute: str, count: int, default: str = "") -> Array:
    if element is None:
        return np.array(default.split(), dtype=float)
    text = element.get(attribute, default) if default else _text(element, attribute)
    try:
        values = np.array(text.split(), dtype=float)
    except ValueError:
        values = np.array([])
    if len(values) != count or np.isnan(values).any():
        raise InputError(f'<{element.tag} {attribute}="{text}"> in the URDF needs {count} number(s).')
    return values


def _origin(element: Element) -> Array:
    origin = element.find("origin")
    rotation = Rotation.from_euler("xyz", _numbers(origin, "rpy", 3, "0 0 0"))
    return transform(rotation.as_matrix(), _numbers(origin, "xyz", 3, "0 0 0"))


def _visual(element: Element, palette: Mapping[str, Array]) -> Visual:
    shapes = list(_child(element, "geometry"))
    kind = shapes[0].tag if shapes else "nothing"
    if kind == "mesh":
        size = _numbers(shapes[0], "scale", 3, "1 1 1")
    elif kind == "box":
        size = _numbers(shapes[0], "size", 3)
    elif kind == "sphere":
        size = _numbers(shapes[0], "radius", 1)
    elif kind == "cylinder":
        size = np.concatenate([_numbers(shapes[0], name, 1) for name in ("radius", "length")])
    else:
        raise InputError(f"A <geometry> in the URDF holds {kind}: use mesh, box, cylinder or sphere.")
    material, own_color = element.find("material"), element.find("material/color")
    rgba = palette.get(material.get("name", "")) if material is not None else None
    if own_color is not None:
        rgba = _numbers(own_color, "rgba", 4)
    color = None if rgba is None else np.clip(rgba[:3], 0, 1) * 255
    filename = _text(shapes[0], "filename") if kind == "mesh" else ""
    return Visual(kind, size, filename, _origin(element), color)


def _joint(element: Element) -> Joint:
    name, kind = _text(element, "name"), _text(element, "type")
    if kind not in JOINT_KINDS:
        raise InputError(
            f"The URDF's joint '{name}' is {kind}. Supported types: {', '.join(JOINT_KINDS)}. "
            "Give a moving base's pose through TF."
        )
    limit, follows = element.find("limit"), element.find("mimic")
    lower = float(_numbers(limit, "lower", 1, "0")[0])
    upper = float(_numbers(limit, "upper", 1, "0")[0])
    if kind == "continuous" or lower >= upper:
        lower, upper = -np.inf, np.inf
    mimic = None
    if follows is not None and kind != "fixed":
        multiplier = float(_numbers(follows, "multiplier", 1, "1")[0])
        mimic = _text(follows, "joint"), multiplier, float(_numbers(follows, "offset", 1, "0")[0])
    axis = unit(_numbers(element.find("axis"), "xyz", 3, "1 0 0"))
    if kind != "fixed" and not axis.any():
        raise InputError(f"The URDF's joint '{name}' has a zero axis: give it a direction.")
    parent, child = (_text(_child(element, tag), "link") for tag in ("parent", "child"))
    velocity = float(_numbers(limit, "velocity", 1, "0")[0]) or np.inf
    effort = float(_numbers(limit, "effort", 1, "0")[0]) or np.inf
    drag = (float(_numbers(element.find("dynamics"), word, 1, "0")[0]) for word in ("damping", "friction"))
    return Joint(
        name, kind, parent, child, _origin(element), axis, lower, upper, velocity, effort, mimic, *drag
    )


def _inertial(element: Element) -> Inertial:
    tensor = element.find("inertia")
    rows = (("xx", "xy", "xz"), ("xy", "yy", "yz"), ("xz", "yz", "zz"))
    matrix = np.array([[_numbers(tensor, f"i{name}", 1, "0")[0] for name in row] for row in rows])
    return Inertial(float(_numbers(element.find("mass"), "value", 1, "0")[0]), _origin(element), matrix)
