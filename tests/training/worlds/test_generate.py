import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pytest

pytest.importorskip("sumo")
pytest.importorskip("pyogrio")

from nuplan_mdiff_planner.training.worlds.generate import generate


def query(path: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def logs(root: Path) -> list[Path]:
    return sorted((root / "nuplan-v1.1" / "splits" / "mini").iterdir())


@pytest.fixture(scope="module")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("generated")
    generate(out, 2, seed=0, signalised=True)
    return out


def test_the_index_lists_the_worlds_and_the_four_cities(root: Path) -> None:
    index = json.loads((root / "maps" / "nuplan-maps-v1.0.json").read_text())

    assert len(index) == 6
    assert "us-ma-boston" in index
    assert all((root / "maps" / name / entry["version"] / "map.gpkg").exists() for name, entry in index.items())


def test_a_log_holds_the_history_and_the_scenario_around_its_tag(root: Path) -> None:
    for log in logs(root):
        ((tag_time, scene),) = query(
            log,
            "SELECT timestamp, name FROM scenario_tag JOIN lidar_pc ON lidar_pc.token = lidar_pc_token "
            "JOIN scene ON scene.token = scene_token",
        )
        times = (np.ravel(query(log, "SELECT timestamp FROM lidar_pc ORDER BY timestamp")) - tag_time) / 1e6

        assert scene == "scene-0002"
        assert np.diff(times) == pytest.approx(0.05)
        assert times[0] <= -5.2 and times[-1] >= 12.0


def test_a_signalised_route_has_lights_and_speed_limits(root: Path) -> None:
    for log in logs(root):
        ((name, route),) = query(log, "SELECT DISTINCT map_version, roadblock_ids FROM log, scene")
        map_file = root / "maps" / name / "1" / "map.gpkg"
        on_route = query(
            map_file,
            "SELECT fid FROM lane_connectors WHERE traffic_light_stop_line_fids != '' "
            f"AND lane_group_connector_fid IN ({route.replace(' ', ',')})",
        )

        assert set(on_route) & set(query(log, "SELECT lane_connector_id FROM traffic_light_status"))
        assert {("green",), ("red",)} <= set(query(log, "SELECT DISTINCT status FROM traffic_light_status"))
        assert not query(map_file, "SELECT fid FROM lanes_polygons WHERE speed_limit_mps IS NULL")


def test_a_second_run_writes_only_what_is_missing_and_the_same_with_more_workers(root: Path) -> None:
    kept, lost = logs(root)
    modified, content = kept.stat().st_mtime_ns, lost.read_bytes()
    lost.unlink()

    generate(root, 2, seed=0, workers=2, signalised=True)

    assert kept.stat().st_mtime_ns == modified
    assert lost.read_bytes() == content


@pytest.mark.parametrize(("scenarios", "seed", "workers"), [(0, 0, 1), (1, -1, 1), (1, 0, 0)])
def test_bad_numbers_are_refused(tmp_path: Path, scenarios: int, seed: int, workers: int) -> None:
    with pytest.raises(ValueError, match="Expected scenarios >= 1"):
        generate(tmp_path, scenarios, seed, workers=workers)
