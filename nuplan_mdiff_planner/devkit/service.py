"""The devkit's own gRPC servicer, with our planner behind it."""

from __future__ import annotations

import gc
from pathlib import Path

import numpy as np
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.maps.map_manager import MapManager
from nuplan.common.maps.nuplan_map.map_factory import NuPlanMapFactory, get_maps_db
from nuplan.planning.simulation.planner.abstract_planner import PlannerInitialization
from nuplan.planning.simulation.trajectory.interpolated_trajectory import InterpolatedTrajectory
from nuplan.submission.challenge_servicers import DetectionTracksChallengeServicer
from omegaconf import OmegaConf

from ..settings import PlannerConfig
from .encoding import encode
from .planner import MDiffPlanner
from .trajectory import to_trajectory


class ServedPlanner(MDiffPlanner):
    """For a process of its own, whose plans leave as float32."""

    def __init__(self, encoded: bool = True, **settings: object) -> None:
        super().__init__(**settings)
        self._encoded = encoded

    def initialize(self, initialization: PlannerInitialization) -> None:
        super().initialize(initialization)
        # A full collection of torch's, the devkit's and a map's objects is long. Steps have a deadline, and this call
        # has none, so it collects now and hides the survivors from the collector until the next scenario.
        gc.unfreeze()
        gc.collect()
        gc.freeze()

    def _trajectory(self, plan: np.ndarray, now: EgoState) -> InterpolatedTrajectory:
        return to_trajectory(plan, now, encode(plan) if self._encoded else None)


def build_servicer(config: PlannerConfig, map_index: Path, encoded: bool) -> DetectionTracksChallengeServicer:
    target = f"{__name__}.{ServedPlanner.__name__}"
    planners = OmegaConf.create({"mdiff": {"_target_": target, "encoded": encoded, **config.model_dump(mode="json")}})
    maps = NuPlanMapFactory(get_maps_db(str(map_index.parent), map_index.stem))
    return DetectionTracksChallengeServicer(planners, MapManager(maps))
