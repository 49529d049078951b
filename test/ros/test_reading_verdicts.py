"""A verdict is read only if it is whole, and every one that an earlier release stored is."""

import json

import pytest

from kinema4d_ros import Verdict
from kinema4d_ros.core.findings import Finding, Severity

SAFE = Verdict(
    (Finding("clearance", Severity.INFO, "Far."),),
    model="compact",
    trajectory_hash="ab12",
    observation_stamp=1.0,
    confirmed_stamp=2.0,
    joints={"wrist": 0.5},
    inputs={"robot": "cd34"},
)


@pytest.mark.parametrize(
    "name",
    ["format", "status", "findings", "model", "seed", "trajectory_hash", "observation_stamp", "timings"],
)
def test_a_verdict_without_one_of_its_fields_is_refused(name):
    fields = SAFE.to_dict()
    assert Verdict.from_dict(fields) == SAFE
    del fields[name]
    with pytest.raises(ValueError, match=name):
        Verdict.from_dict(fields)


@pytest.mark.parametrize(
    "wrong",
    [
        {"format": "kinema4d.verdict/9"},
        {"trajectory_hash": ""},
        {"findings": {}},
        {"findings": [{"kind": "contact", "blocking": None, "message": "It touches."}]},
        {"findings": ["contact"]},
        {"confirmed_stamp": float("nan")},
        {"joints": {"wrist": float("nan")}},
        {"joints": {"wrist": "0.5"}},
        {"continuous_joints": "wrist_roll"},
    ],
    ids=str,
)
def test_a_safe_verdict_with_a_meaningless_field_is_refused(wrong):
    with pytest.raises(ValueError):
        Verdict.from_dict(SAFE.to_dict() | wrong)


def test_the_verdict_on_an_unreadable_plan_has_no_hash_and_opens():
    unread = Verdict((Finding("bad_input", Severity.UNKNOWN, "It has no points."),))
    assert Verdict.from_dict(json.loads(unread.to_json())) == unread


def test_the_verdicts_of_the_first_release_open(data):
    files = sorted((data / "released_fc97d84").rglob("verdict.json"))
    assert [Verdict.from_dict(json.loads(file.read_text())).status for file in files] == ["safe", "unsafe"]
