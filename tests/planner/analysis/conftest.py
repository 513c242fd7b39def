import dataclasses

import pytest

from benchmarks.synthetic import Actor, episode, street
from nuplan_mdiff_planner.analysis.trace import record
from nuplan_mdiff_planner.settings import PlannerConfig
from simulator_accel import KIND


@pytest.fixture(scope="session")
def traces():
    """Short drives of the bundled planner, each with one plain cause."""
    scenes = {
        "free": episode(road_map=street(limit=10.0), steps=15),
        "red": episode(speed=6.0, start=(40, 0, 0), steps=70, red_from=-5),
        "queue": episode([Actor(30, 12), Actor(16, 0, 6.0)], street(lanes=1, limit=7.5), speed=7.0, steps=15),
        "crash": episode([Actor(40, 12), Actor(9, kind=KIND.pedestrian, length=0.6, width=8)], speed=12.0, steps=30),
    }
    scenes["crash"] = dataclasses.replace(scenes["crash"], log_name="</script><b>$x^$ {{7*7}} &amp;\x1b[2J")
    return dict(zip(scenes, record(list(scenes.values()), PlannerConfig().policy(), "<img src=x onerror=alert(1)>")))
