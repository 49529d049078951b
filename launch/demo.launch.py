"""Starts the simulated cell and the predictor, for plans of your own; and RViz, unless rviz:=false."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node


def generate_launch_description() -> LaunchDescription:
    """The predictor's own launch file takes every other argument."""
    share = Path(get_package_share_directory("kinema4d_ros"))
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="true", description="Also start RViz."),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(share / "launch/predict.launch.py"))),
            Node(
                package="kinema4d_ros",
                executable="kinema4d",
                arguments=["node", "sim"],
                namespace=LaunchConfiguration("namespace"),
                parameters=[LaunchConfiguration("params_file")],
                output="screen",
                on_exit=Shutdown(),
            ),
        ]
    )
