"""Choosing scenarios in nuPlan's own logs, which tag most of their frames."""

import json
import random
import shutil

import pytest

from nuplan_mdiff_planner.nuplan_names import SCENARIO_TYPES
from nuplan_mdiff_planner.scenario_filter import choose_scenarios
from nuplan_mdiff_planner.sources import _as_evaluated, _keys_to_search
from simulator_accel import Dataset
from tests.data_roots import edit, real_root
from tests.planner.test_scenario_filter import devkit_scenarios


@pytest.fixture
def dataset(real_logs, tmp_path):
    return Dataset(real_root(tmp_path / "data", real_logs))


def choose(dataset, scored=True, **settings):
    (dataset.root / "filter.yaml").write_text(json.dumps(settings))
    return choose_scenarios(dataset, dataset.root / "filter.yaml", scored=scored)


def test_by_default_scenarios_do_not_overlap_and_rare_types_stay(dataset):
    keys = choose_scenarios(dataset, None)
    assert len(dataset.tagged_scenarios()) > 1000
    assert 6 <= len(keys) <= 9
    assert all(a.log != b.log or a.window[1] <= b.window[0] for a, b in zip(keys, keys[1:]))
    # Each is on ten frames or fewer. The other two that are so rare overlap these.
    rare = {"starting_right_turn", "high_lateral_acceleration", "starting_straight_stop_sign_intersection_traversal"}
    assert rare <= {key.scenario_type for key in keys}
    for key in keys:
        assert key in choose(dataset, scenario_types=[key.scenario_type])


def test_explain_names_a_scenario_by_the_type_that_evaluate_gave_it(dataset):
    for key in choose_scenarios(dataset, None):
        (found,) = _keys_to_search(dataset, key.token)
        assert _as_evaluated(dataset, found).scenario_type == key.scenario_type


@pytest.mark.parametrize(
    "settings",
    [
        {"scenario_types": ["starting_left_turn", "on_intersection"], "timestamp_threshold_s": 5},
        {"shuffle": True, "num_scenarios_per_type": 4},
        {"shuffle": True, "num_scenarios_per_type": 20, "limit_total_scenarios": 30},
        {"shuffle": True, "limit_total_scenarios": 0.9, "map_names": ["sg-one-north"]},
    ],
)
def test_a_filter_gives_the_devkits_scenarios_and_types(devkit, dataset, settings):
    random.seed(0)  # as `run_simulation.py` does
    theirs = {(scenario.token, scenario.scenario_type) for scenario in devkit_scenarios(dataset, settings)}
    assert {(key.token, key.scenario_type) for key in choose(dataset, **settings)} == theirs


def test_the_known_types_are_the_devkits(devkit):
    from omegaconf import OmegaConf

    (mapping,) = devkit.glob("nuplan/planning/script/config/common/scenario_builder/scenario_mapping/nuplan_scenario_*")
    assert set(OmegaConf.load(mapping).scenario_map) == SCENARIO_TYPES


def test_a_misspelt_entry_is_refused_and_an_absent_one_is_reported(dataset, caplog):
    (dataset.root / "maps").mkdir()
    (dataset.root / "maps" / "nuplan-maps-v1.0.json").write_text("{}")
    with pytest.raises(ValueError, match=r"'starting_left_trun'.*did you mean 'starting_left_turn'"):
        choose(dataset, scenario_types=["on_intersection", "starting_left_trun"])
    with pytest.raises(ValueError, match=r"map_names.*did you mean 'us-ma-boston'"):
        choose(dataset, map_names=["sg-one-north", "us-ma-bostn"])
    edit(dataset.logs[0], "UPDATE scenario_tag SET type = 'my_own' WHERE type = 'starting_left_turn'")
    assert len(choose(dataset, scenario_types=["my_own", "behind_bike"])) == 10
    assert caplog.messages == ["No scenario matches 1 of the filter's scenario_types: behind_bike"]


def test_expanded_scenarios_are_not_scored_as_if_they_were_whole(dataset, caplog):
    with pytest.raises(ValueError, match="expand_scenarios"):
        choose(dataset, expand_scenarios=True)
    assert choose(dataset, scored=False, expand_scenarios=True)
    assert "keep their full length" in caplog.text


def test_copies_and_macos_files_change_nothing(dataset, caplog):
    before = choose_scenarios(dataset, None), choose(dataset, limit_total_scenarios=50)
    log = dataset.logs[0]
    shutil.copy(log, log.with_stem(f"{log.stem} (1)"))
    log.with_name(f"._{log.name}").write_bytes(b"\0\5\26\7" + bytes(4092))
    assert (choose_scenarios(dataset, None), choose(dataset, limit_total_scenarios=50)) == before
    assert set(caplog.messages) == {f"Left out {log.stem} (1).db, which is a copy of {log.name}"}


def test_more_tokens_than_sqlite_takes(dataset):
    tokens = [key.token for key in dataset.tagged_scenarios()]
    absent = [f"{number:016x}" for number in range(40_000)]
    keys = choose_scenarios(dataset, None, changes={"scenario_tokens": tokens + absent})
    assert [key.token for key in keys] == tokens
