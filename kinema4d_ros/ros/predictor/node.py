"""The predictor node: wiring between topics, the actions and the road."""

import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from moveit_msgs.msg import DisplayTrajectory
from nav_msgs.msg import Path
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.observation import X_FORWARD_T_OPTICAL
from kinema4d_ros.messages.sensor_buffer import OWN_OPTICAL, Snapshot
from kinema4d_ros.models.registry import load_model
from kinema4d_ros.perception.calibration import calibration_fault, depth_residual, render_robot
from kinema4d_ros.pipeline.jobs import Job
from kinema4d_ros.ros.conversion import verdicts
from kinema4d_ros.ros.conversion.messages import LATCHED, header
from kinema4d_ros.ros.conversion.transforms import transform_message
from kinema4d_ros.ros.logs import forward_logs
from kinema4d_ros.ros.predictor.actions import Actions
from kinema4d_ros.ros.predictor.announcer import Announcer
from kinema4d_ros.ros.predictor.checker import Checker
from kinema4d_ros.ros.predictor.frame_publisher import FramePublisher
from kinema4d_ros.ros.predictor.inputs import Inputs
from kinema4d_ros.ros.predictor.parameters import declare_parameters

_COMPLAIN_EVERY = 5.0  # s


class PredictorNode(Node):
    """Checks each plan that MoveIt displays, each tool path, and each goal of its actions."""

    def __init__(self) -> None:
        super().__init__("kinema4d_predictor")
        self._values = declare_parameters(self)
        values = self._values.values
        forward_logs(self)
        self._model = load_model(values.model, values.samples, values.video)
        self._inputs = Inputs(self, values.robot_description, values.use_depth)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._frames = FramePublisher(self)
        self._checker = Checker(self, self._inputs, self._values, self._model)
        self._announcer = Announcer(self, self._values, self._model.name, self._checker.source, self._frames)
        self._own_frame = ""
        self._ready, self._complained = False, time.monotonic()

        self.create_subscription(DisplayTrajectory, "display_planned_path", self._on_preview, 10)
        self.create_subscription(Path, "kinema4d/tool_path", self._on_preview, 10)
        self._actions = Actions(
            self, self._checker.jobs, self._inputs, self._values, self._announcer.announce
        )
        # A steady clock keeps the reports coming when simulated time is what is missing.
        for period, callback in ((1.0, self._report), (0.1, self._expire)):
            self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info(
            "Warming up. The first start after installing also compiles, for a minute or two."
        )

    def wind_down(self) -> bool:
        """Answer every goal, and stop a motion that was handed on. Returns whether that is done."""
        self._actions.closing = True
        return not self._actions.open_goals

    def destroy_node(self) -> None:
        """Stop the threads, then the node."""
        self._checker.close()
        self._frames.close()
        super().destroy_node()

    def _on_preview(self, message: DisplayTrajectory | Path) -> None:
        show = self._frames.show if self._frames.is_watched else None
        announce = self._announcer.announce
        self._checker.jobs.add(Job(message, announce, announce, is_preview=True, on_frames=show))

    def _expire(self) -> None:
        self._checker.jobs.expire(self._values.values.deadline, self._actions.closing)

    def _report(self) -> None:
        problem, found = "", None
        try:
            robot, snapshot = self._checker.snapshot()
            self._publish_optical_frame(snapshot)
            rendered = render_robot(robot, snapshot.observation)
            found = depth_residual(robot, snapshot.observation, rendered)
            self._checker.require_ready()
            problem = calibration_fault(robot, snapshot.observation, rendered)
        except InputError as error:
            problem = str(error)
        except Exception as error:  # it would end the node, and with it every goal in hand
            problem = f"Reading the inputs crashed: {error!r}."
        if problem and time.monotonic() - self._complained >= _COMPLAIN_EVERY - 0.5:
            self._complained = time.monotonic()
            self.get_logger().warning(f"Not ready. {problem}")
        elif not problem and not self._ready:
            self.get_logger().info("Ready: waiting for plans.")
        self._ready = not problem

        timings: Mapping[str, float] = {} if self._announcer.last is None else self._announcer.last.timings
        values = {"model": self._model.name, "queue": len(self._checker.jobs)}
        values |= {"depth residual (mm)": round(found.residual * 1000, 1)} if found else {}
        values |= {f"age of {name} (s)": round(age, 3) for name, age in self._inputs.ages().items()}
        values |= {f"time for {stage} (s)": round(seconds, 3) for stage, seconds in timings.items()}
        level = DiagnosticStatus.WARN if problem else DiagnosticStatus.OK
        status = verdicts.status_message(self.get_fully_qualified_name(), level, problem or "ready", values)
        self._diagnostics.publish(DiagnosticArray(header=header(self._now()), status=[status]))
        self._announcer.refresh_markers()

    def _publish_optical_frame(self, snapshot: Snapshot) -> None:
        """Predictions are stamped in an optical frame, which an x-forward camera does not have."""
        name = snapshot.observation.optical_frame
        if name.endswith(OWN_OPTICAL) and name != self._own_frame:
            edge = transform_message(self._now(), name.removesuffix(OWN_OPTICAL), name, X_FORWARD_T_OPTICAL)
            self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[edge]))
            self._own_frame = name

    def _now(self) -> int:
        return int(self.get_clock().now().nanoseconds)
