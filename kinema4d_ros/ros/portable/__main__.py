"""`python -m kinema4d_ros.ros.portable` generates the message types ahead of their first use."""

import sys

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.ros.portable.build import ensure_ros

try:
    ensure_ros()
except SetupError as error:
    sys.exit(f"error: {error}")
