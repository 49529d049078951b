"""Limits the size of inputs. Each bound is far above real use, and is tested before the costly work."""

from kinema4d_ros.core.errors import InputError

PLAN_POINTS = 20_000
PLAN_SECONDS = 600.0
IMAGE_PIXELS = 4096 * 4096
FILE_BYTES = 256 * 2**20
"""Limits a file that is read whole and has no limit of its own, to twice the largest image, uncompressed."""
TRIANGLES = 5_000_000
MESH_BYTES = 300 * 2**20
XML_BYTES = 10 * 2**20
XACRO_SECONDS = 15
"""Limits processor time."""
XACRO_MEMORY_BYTES = 2**30
LINKS = 2000
CAMERAS = 32
MAP_BYTES = 2**30
VIEWS = 500
"""Limits the further images of a capture."""
YAML_BYTES = 64 * 2**20
YAML_VALUES = 5_000_000
"""Limits keys, scalars, lists and mappings, to about what YAML_BYTES of `ros2 topic echo` hold."""
YAML_DEPTH = 50
YAML_REPEATS = 1_000_000
"""Limits the values that aliases may add to a file."""


def require_at_most(count: float, bound: float, what: str, fix: str) -> None:
    """Refuse a `count` over its `bound`. `what` holds {} for the count."""
    if count > bound:
        raise InputError(f"{what.replace('{}', f'{count:,.0f}')}, over the limit of {bound:,.0f}: {fix}.")


def require_image_size(width: int, height: int) -> None:
    """Refuse an image before it is decoded."""
    require_at_most(width * height, IMAGE_PIXELS, "The image has {} pixels", "use a lower resolution")
