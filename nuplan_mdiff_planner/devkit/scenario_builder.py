"""Hands the devkit scenarios that are already chosen.

Its own filter cannot do that: SQLite limits the number of tokens, and a frame's type depends on which types are listed.
"""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario import NuPlanScenario
from nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario_builder import NuPlanScenarioBuilder


class ChosenScenarioBuilder(NuPlanScenarioBuilder):
    """`chosen` is a JSON list of log, token, timestamp, type, map and the longest duration in seconds, or null."""

    def __init__(self, chosen: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._chosen = json.loads(Path(chosen).read_bytes())

    def get_scenarios(self, scenario_filter: Any, worker: Any) -> list[NuPlanScenario]:
        return [self._scenario(*entry) for entry in self._chosen]

    def _scenario(
        self, log: str, token: str, timestamp: int, scenario_type: str, map_name: str, seconds: float | None
    ) -> NuPlanScenario:
        extent = self._scenario_mapping.get_extraction_info(scenario_type)
        if seconds is not None and seconds < extent.scenario_duration:
            extent = dataclasses.replace(extent, scenario_duration=seconds)
        return NuPlanScenario(
            data_root=self._data_root,
            log_file_load_path=log,
            initial_lidar_token=token,
            initial_lidar_timestamp=timestamp,
            scenario_type=scenario_type,
            map_root=self._map_root,
            map_version=self._map_version,
            map_name=map_name,
            scenario_extraction_info=extent,
            ego_vehicle_parameters=self._vehicle_parameters,
            sensor_root=self._sensor_root,
        )
