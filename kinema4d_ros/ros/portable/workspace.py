"""Writes the colcon workspace from which the missing message packages are generated."""

import re
from collections import defaultdict
from pathlib import Path

import yaml

DEFINITIONS = Path(__file__).with_name("interfaces.yaml")

_MANIFEST = """<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The Jazzy wire formats of {name} that kinema4d_ros uses.</description>
  <maintainer email="maintainers@kinema4d-ros.invalid">kinema4d_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
{depends}
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

_CMAKE = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(dependency ament_cmake rosidl_default_generators {depends})
  find_package(${{dependency}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} {depends_clause})
ament_package()
"""


def definitions_by_package() -> dict[str, dict[str, str]]:
    """Map each package to its interface files (such as `msg/Octomap.msg`) and their text."""
    packages: dict[str, dict[str, str]] = defaultdict(dict)
    for type_name, text in yaml.safe_load(DEFINITIONS.read_text(encoding="utf-8")).items():
        package, kind, name = type_name.split("/")
        packages[package][f"{kind}/{name}.{kind}"] = text
    return dict(packages)


def write_sources(folder: Path) -> None:
    """Write one interface package per name under `folder`."""
    for name, files in definitions_by_package().items():
        root = folder / name
        for relative, text in files.items():
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            (root / relative).write_text(text)
        named = re.findall(r"^(\w+)/", "\n".join(files.values()), re.MULTILINE)
        depends = sorted(set(named) - {name})
        tags = "\n".join(f"  <depend>{package}</depend>" for package in depends)
        (root / "package.xml").write_text(_MANIFEST.format(name=name, depends=tags))
        (root / "CMakeLists.txt").write_text(
            _CMAKE.format(
                name=name,
                files=" ".join(files),
                depends=" ".join(depends),
                depends_clause=" ".join(["DEPENDENCIES", *depends]) if depends else "",
            )
        )
