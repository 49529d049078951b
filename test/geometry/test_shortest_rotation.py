import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import shortest_rotation, unit

START = unit(np.array([1.0, -2, 3]))


@pytest.mark.parametrize("end", [START, -START, np.array([0, 0, 1.0]), unit(np.array([-1, 2, -2.9]))])
def test_it_turns_one_vector_into_the_other_with_no_spin(end):
    rotation = shortest_rotation(START, end)
    assert rotation @ START == pytest.approx(end)
    assert np.cos(Rotation.from_matrix(rotation).magnitude()) == pytest.approx(START @ end)
