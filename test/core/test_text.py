import json

import pytest
import yaml
from cells import URDF
from hypothesis import given
from hypothesis import strategies as st

from kinema4d_ros import InputError, read_plan
from kinema4d_ros.audit.limits import read_limits
from kinema4d_ros.core import bounds
from kinema4d_ros.core.text import read_bytes, read_documents, read_xml, write_document
from kinema4d_ros.core.yaml_guard import guard_yaml
from kinema4d_ros.formats import robo4d
from kinema4d_ros.formats.descriptions import read_robot

WORDS = st.text("01-+._:xboNnul~ \n<=", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
)
POINT = {"positions": [0.5, 1], "time_from_start": 1}


@given(VALUES)
def test_what_is_written_is_read_back(tmp_path_factory, value):
    write_document(file := tmp_path_factory.getbasetemp() / "written.yaml", {"a": value, "name": "010"})
    assert repr(read_documents(file)) == repr([{"a": value, "name": "010"}])


def test_anchors_merges_and_yaml_booleans_are_read(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: no}\nb: {<<: *a, x: 007, z: package://arm}")
    assert read_documents(tmp_path / "a.yaml")[0]["b"] == {"x": 7, "y": False, "z": "package://arm"}


@pytest.mark.parametrize("time", ["{sec: 010}", "{nanosec: 050000000}"])
def test_a_leading_zero_that_would_change_the_number_is_refused_with_the_fix(tmp_path, time):
    point = f"{{positions: [0], time_from_start: {time}}}"
    (tmp_path / "plan.yaml").write_text(f"joint_names: [x]\npoints: [{point}]")
    with pytest.raises(InputError, match=r"on line 2 .* without the leading zero"):
        read_plan(tmp_path / "plan.yaml")


def test_an_exponent_without_a_point_is_a_number_in_limits_too(tmp_path):
    (tmp_path / "limits.yaml").write_text("format: kinema4d.limits/1\nmodels: {compact: {sunk: 2e-2}}")
    assert read_limits(tmp_path / "limits.yaml") == {"compact": {"sunk": 0.02}}
    (tmp_path / "robot.urdf").write_text(URDF)
    (tmp_path / "joint_limits.yaml").write_text("joint_limits: {x: {max_position: 5e-1}}")
    assert read_robot(tmp_path / "robot.urdf").kinematics.joints[0].upper == 0.5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("declared", ["", '<?xml version="1.0" encoding="utf-8"?>\r\n'])
def test_xml_is_read_as_it_stands_in_any_encoding(tmp_path, encoding, declared):
    text = f'{declared}<!DOCTYPE r [<!ENTITY e "x">]><!-- é -->\r\n<r xmlns:x="y" a="&lt;">&e;<x:b/></r>\n'
    (tmp_path / "a.xml").write_bytes(text.encode(encoding))
    assert read_xml(tmp_path / "a.xml") == text


def test_a_list_of_samples_that_is_not_utf8_is_refused_and_not_garbled(tmp_path):
    (tmp_path / robo4d.LIST).write_bytes("videos/café.mp4".encode("latin-1"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        robo4d.sample_names(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "a: !degrees 90",
        "a: !!python/object/apply:list []",
        "a: !!seq 1",
        "a: !!bool maybe",
        "a: !!timestamp soon",
        "a: {<<: 1}",
        "a: *b",
        "{[1]: 2}",
    ],
)
def test_malformed_yaml_is_one_error(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=r"a\.yaml is not valid YAML"):
        read_documents(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"points": [POINT] * 101}, "plan has 101 points"),
        ({"trajectory": [{"joint_trajectory": {"points": [POINT] * 60}}] * 2}, "plan has 101 points"),
        ({"poses": [{}] * 101}, "tool path has 101 poses"),
    ],
)
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_reading_stops_at_the_first_point_too_many(tmp_path, monkeypatch, fields, words, dump):
    monkeypatch.setattr(bounds, "PLAN_POINTS", 100)
    text = dump(json.loads(json.dumps(fields)))
    (tmp_path / "plan.yaml").write_text(text + "\n]] a syntax error, if it were reached")
    with pytest.raises(InputError, match=words):
        read_plan(tmp_path / "plan.yaml")


def test_each_plan_in_a_file_may_have_the_most_points(monkeypatch):
    monkeypatch.setattr(bounds, "PLAN_POINTS", 100)
    plans = [json.dumps({"points": [POINT] * count}).encode() for count in (100, 100, 101)]
    guard_yaml(b"\n---\n".join(plans[:2]))
    with pytest.raises(InputError, match="101 points"):
        guard_yaml(b"\n---\n".join(plans))


def test_values_are_limited_and_a_key_may_not_come_twice(monkeypatch):
    monkeypatch.setattr(bounds, "YAML_VALUES", 1000)
    guard_yaml(str([0] * 999).encode())
    with pytest.raises(InputError, match="holds 1,001 values"):
        guard_yaml(str([0] * 1000).encode())
    guard_yaml(b"a: {a: a}\nb: [a, a]")
    with pytest.raises(InputError, match="'a' is given twice, again on line 3"):
        guard_yaml(b"a: {b: 1}\nb: 2\na: 3")


def test_a_file_that_states_no_size_is_read_only_to_the_limit(tmp_path):
    (tmp_path / "endless").symlink_to("/dev/zero")
    with pytest.raises(InputError, match="bytes or more, over the limit"):
        read_bytes(tmp_path / "endless", 2**21)
