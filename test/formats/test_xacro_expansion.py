import pytest

from kinema4d_ros import InputError
from kinema4d_ros.core import bounds
from kinema4d_ros.formats.xacro_expansion import expand_xacro

DOUBLING = '<xacro:macro name="m0"><link name="a"/></xacro:macro>' + "".join(
    f'<xacro:macro name="m{n}"><xacro:m{n - 1}/><xacro:m{n - 1}/></xacro:macro>' for n in range(1, 41)
)


def write(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>')
    return path


def test_arguments_and_packages_come_from_the_folders(tmp_path):
    pair = '<disable_collisions link1="$(arg prefix)hand" link2="ünter${1 + 1}"/>'
    write(tmp_path / "packages/arm/pairs.xacro", f'<xacro:if value="$(arg hand)">{pair}</xacro:if>')
    srdf = write(tmp_path / "capture/robot.srdf", '<xacro:include filename="$(find arm)/pairs.xacro"/>')
    (tmp_path / "xacro_args.yaml").write_text("prefix: left_\nhand: true")
    expanded = expand_xacro(srdf, [tmp_path / "capture", tmp_path])
    assert '<disable_collisions link1="left_hand" link2="ünter2"/>' in expanded


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('<link name="${9**9**9}"/>', "time over the limit of 1 s"),
        (DOUBLING + "<xacro:m40/>", "time over the limit of 1 s"),
        ('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>', "recursion"),
        ("<link name=\"${'a' * 2**31}\"/>", "memory over the limit of 1,024 MB"),
        ("<link name=\"${'a' * 2**24}\"/>", "characters or more, over the limit"),
        ('<xacro:include filename="$(find absent)/a.xacro"/>', "package 'absent' is in no sourced"),
        ('<link name="$(arg side)"/>', "side.*xacro_args.yaml"),
    ],
    ids=["power", "doubling", "endless", "memory", "output", "package", "argument"],
)
def test_a_xacro_that_cannot_be_expanded_is_refused(tmp_path, monkeypatch, body, words):
    if "time" in words:
        monkeypatch.setattr(bounds, "XACRO_SECONDS", 1)
    with pytest.raises(InputError, match=f"robot.xacro: .*{words}"):
        expand_xacro(write(tmp_path / "robot.xacro", body), [tmp_path])
