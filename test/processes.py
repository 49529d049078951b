"""Runs `kinema4d` as torchrun would, on loopback."""

import os
import socket
import subprocess
import sys


def in_two_processes(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": "2"}
    runs = [
        subprocess.Popen(
            [sys.executable, "-m", "kinema4d_ros", *map(str, arguments)],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": "2"},
        )
        for rank in "01"
    ]
    try:
        assert [run.wait(300) for run in runs] == [0, 0]
    finally:
        for run in runs:
            run.kill()
