"""Writes the CMake projects from which the missing message packages are generated."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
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
# rclpy loads only the C type supports, and the C++ ones are the slowest to compile.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")
# With one translation unit for each library, the headers are parsed once and not for each type.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
rosidl_generate_interfaces({name} {files} {depends_clause})
# The type descriptions all use the same names for their static variables.
get_target_property(descriptions {name}__rosidl_generator_c SOURCES)
list(FILTER descriptions INCLUDE REGEX "__description[.]c$")
set_source_files_properties(${{descriptions}} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
ament_package()
"""


def definitions_by_package() -> dict[str, dict[str, str]]:
    """Map each package to its interface files (such as `msg/Octomap.msg`) and their text."""
    packages: dict[str, dict[str, str]] = defaultdict(dict)
    for type_name, text in yaml.safe_load(DEFINITIONS.read_text(encoding="utf-8")).items():
        package, kind, name = type_name.split("/")
        packages[package][f"{kind}/{name}.{kind}"] = text
    return dict(packages)


def write_sources(folder: Path) -> list[str]:
    """Write the interface packages under `folder`, and return their names in an order that builds."""
    needs: dict[str, list[str]] = {}
    for name, files in definitions_by_package().items():
        root = folder / name
        for relative, text in files.items():
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            (root / relative).write_text(text)
        named = re.findall(r"^(\w+)/", "\n".join(files.values()), re.MULTILINE)
        depends = needs[name] = sorted(set(named) - {name})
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
    return [name for name in TopologicalSorter(needs).static_order() if name in needs]
