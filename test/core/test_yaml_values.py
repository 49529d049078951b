import json
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kinema4d_ros import InputError, read_plan
from kinema4d_ros.core import bounds
from kinema4d_ros.core.text import read_bytes, read_documents
from kinema4d_ros.core.yaml_values import dump_document, load_documents

WORDS = st.text("01-+._:xboNnul~ \n<=", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
)
POINT = {"positions": [0.5, 1], "time_from_start": 1}


def load(text):
    return list(load_documents(text.encode()))


@given(VALUES, st.sampled_from([True, False, None]))
def test_what_pyyaml_writes_is_read_back(value, flow):
    assert repr(load(yaml.safe_dump(value, default_flow_style=flow, sort_keys=False))) == repr([value])


@given(VALUES)
def test_what_is_written_is_read_back_by_both(value):
    text = dump_document({"a": value, "name": "1e3"})
    assert repr(load(text)[0]) == repr(yaml.safe_load(text)) == repr({"a": value, "name": "1e3"})


def test_writing_takes_little_more_memory_than_the_text():
    fields = {"points": [{"positions": [n / 7] * 7, "time": n} for n in range(2000)]}
    tracemalloc.start()
    text = dump_document(fields)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text == yaml.safe_dump(fields, default_flow_style=None, sort_keys=False, width=200)
    assert peak < 4 * len(text)


@pytest.mark.parametrize(
    "text",
    [
        "[010, 0x1f, 1_000, 1:30, +1, -0, -0.0, 1., .5, 1.5e+3, -.inf, yes, Off, ~, '', '1', 2024-01-02]",
        "[!!str 1, !!float 1, !!int '2', ! 3, !!binary aGk=, !!seq [1], !!map {1: 2}]",
        "a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc: {y: 5, <<: [*a, *b]}\nd: {<<: *b}\ne: '<<'",
        "---\na: |\n  text\n---\n---\nb: &b 1\nc: *b\n",
    ],
)
def test_it_reads_as_pyyaml_does(text):
    assert repr(load(text)) == repr(list(yaml.safe_load_all(text)))


def test_numbers_are_read_as_json_writes_them():
    assert load("[1e-3, 1E5, 2.5e3]") == [[0.001, 100_000.0, 2500.0]]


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
        "a: 1\na: 2",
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
    assert len(load("\n---\n".join([json.dumps({"points": [POINT] * 100})] * 2))) == 2


def test_values_are_limited_and_far_too_many_are_not_parsed(monkeypatch):
    monkeypatch.setattr(bounds, "YAML_VALUES", 1000)
    assert len(load(str([0] * 999))[0]) == 999
    with pytest.raises(InputError, match="holds 1,001 values"):
        load(str([0] * 1000))
    with pytest.raises(InputError, match="holds 5,200 values"):
        load("[" + "0," * 200 + "*absent" + ",0" * 5000 + "]")


def test_memory_is_that_of_the_values():
    content = json.dumps({"vertices": [{"x": n / 7, "y": 0.5, "z": 0.5} for n in range(3000)]}).encode()
    peaks = []
    for read in (json.loads, lambda text: list(load_documents(text))):
        tracemalloc.start()
        read(content)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_a_file_that_states_no_size_is_read_only_to_the_limit(tmp_path):
    (tmp_path / "endless").symlink_to("/dev/zero")
    with pytest.raises(InputError, match="bytes or more, over the limit"):
        read_bytes(tmp_path / "endless", 2**21)
