import numpy as np
import pytest

from nuplan_mdiff_planner.training.worlds import curves

EASTWARD = np.array([[-5.0, 0.0], [0.0, 0.0]])


def test_positive_offsets_go_left() -> None:
    assert curves.offset(EASTWARD, 2.0) == pytest.approx(np.array([[-5.0, 2.0], [0.0, 2.0]]))


@pytest.mark.parametrize(("after", "final_heading"), [([[8, 12], [8, 20]], np.pi / 2), ([[20, 3], [30, 3]], 0.0)])
def test_a_join_is_tangent_to_both_curves(after: list[list[float]], final_heading: float) -> None:
    curve = curves.join(EASTWARD, np.array(after, dtype=float), spacing=0.5)

    assert curve[[0, -1]] == pytest.approx(np.array([[0, 0], after[0]]))
    assert curves.headings(curve)[[0, -1]] == pytest.approx([0.0, final_heading], abs=0.04)
    assert np.diff(curves.stations(curve)).max() <= 0.5


def test_a_winding_road_keeps_its_curvature_bound() -> None:
    axis = curves.winding(np.random.default_rng(0), np.zeros(2), 1.0, length=300.0, max_curvature=0.01)

    assert 0.005 < np.abs(np.diff(curves.headings(axis))).max() <= 0.01
