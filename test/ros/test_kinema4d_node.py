"""The predictor with the Kinema4D model, on random weights."""

import pytest
from cells import FLAT, observe, path
from ros_cell import running_cell, values

pytestmark = pytest.mark.lengthy

NUDGE, CLEAR = path((-0.15, 0, 0.012), (-0.02, 0, 0.012)), path((-0.1, -0.1, 0.12))


def node(tmp_path, checkpoint, **parameters):
    lines = "".join(f"    {name}: {value}\n" for name, value in {"model": checkpoint, **parameters}.items())
    (tmp_path / "video.yaml").write_text(f"/**/kinema4d_predictor:\n  ros__parameters:\n{lines}")
    return running_cell(tmp_path / "log", "--params-file", str(tmp_path / "video.yaml"))


@pytest.mark.usefixtures("ros")
def test_refining_answers_at_once_then_doubts_the_contact_and_publishes_both_sequences(tmp_path, tiny):
    from sensor_msgs.msg import Image, PointCloud2

    with node(tmp_path, tiny / "b", refine=True, allow_contact=True, steps=1, guidance=1.0) as cell:
        assert "Using torch, not TensorRT" in cell.log.read_text()
        cell.seen = observe(FLAT)
        images = cell.listen(Image, "kinema4d/prediction/image")
        clouds = cell.listen(PointCloud2, "kinema4d/prediction/points")
        cell.pause(1)

        def generated():
            return sum(image.width == 240 for image in images), sum(cloud.width == 120 for cloud in clouds)

        assert (cell.check(CLEAR)["status"], cell.check(NUDGE)["status"]) == ("safe", "unknown")
        cell.wait(lambda: generated() == (9, 9) and len(cell.verdicts) == 3, 60)
        said = [(values(one.status[0])["status"], {s.name for s in one.status}) for one in cell.verdicts]
        assert [(status, "provisional" in kinds) for status, kinds in said] == [
            ("safe", False),
            ("unknown", True),
            ("unknown", False),
        ]
        assert "untrusted_prediction" in said[2][1]

        cell.display(CLEAR)
        cell.wait(lambda: generated() == (18, 18), 60)
        assert [values(one.status[0])["status"] for one in cell.verdicts[3:]] == ["safe"]


@pytest.mark.usefixtures("ros")
@pytest.mark.slow
def test_a_long_prediction_leaves_the_node_responsive_and_can_be_cancelled_or_overtaken(tmp_path, tiny):
    with node(tmp_path, tiny / "b", steps=1000, use_depth=False) as cell:
        stages = []
        goal = cell.send(CLEAR, stages)
        cell.wait(lambda: "denoising 2/1000" in stages)
        cell.await_health("ready")
        assert cell.set("seed", 3).successful
        goal.cancel_goal_async()
        verdict = cell.answer(goal)
        assert (verdict["status"], "cancelled" in verdict["summary"]) == ("unknown", True)

        cell.wait(lambda: cell.verdicts)
        cell.display(CLEAR)
        cell.pause(1)
        cell.display(NUDGE)
        cell.wait(lambda: len(cell.verdicts) == 2, 60)
        assert "newer plan" in cell.verdicts[1].status[0].message
