"""`python -m kinema4d_ros.ros.portable` generates the message types ahead of their first use."""

import signal
import sys

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.ros.portable.build import ensure_ros

# Termination unwinds like Ctrl-C, so that the compilers end too.
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    ensure_ros()
except SetupError as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit("error: Generating the ROS message types was interrupted. The next run starts it again.")
