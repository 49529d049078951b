"""Runs as the child process of `xacro_expansion`: it reads a job from stdin and replies, both in JSON.

It runs as a script and imports nothing of this package, so that it starts quickly and small.
"""

import json
import resource
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import xacro
from xacro import substitution_args

_ERROR_CHARACTERS = 1000


def _lower_limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or value < soft:
        resource.setrlimit(kind, (value, hard))


def _expand(job: dict[str, Any]) -> str:
    def find_package(name: str) -> str:
        for root in map(Path, job["roots"]):
            if (root / name).is_dir():
                return str(root / name)
        raise FileNotFoundError(f"the package '{name}' is in no sourced workspace, nor in packages/")

    # xacro knows only ROS's own index of packages, which a capture's are not in.
    substitution_args._eval_find = find_package
    return xacro.process_file(job["path"], mappings=job["arguments"]).toxml()


def _is_out_of_memory(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, MemoryError):
        error = error.__context__
    return error is not None


def _reply(job: dict[str, Any]) -> dict[str, str]:
    try:
        with redirect_stdout(sys.stderr):
            # One character over the limit is enough for the parent to refuse it.
            return {"xml": _expand(job)[: job["characters"] + 1]}
    except Exception as error:  # xacro passes on whatever its expressions raise
        if _is_out_of_memory(error):
            return {"out_of_memory": ""}
        return {"error": " ".join(str(error)[:_ERROR_CHARACTERS].split())}


def main() -> None:
    """Run one job."""
    job = json.load(sys.stdin)
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_CPU, job["seconds"])
    _lower_limit(resource.RLIMIT_AS, job["memory"])
    json.dump(_reply(job), sys.stdout)


if __name__ == "__main__":
    main()
