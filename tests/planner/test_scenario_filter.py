import contextlib
import json
import shutil
import sqlite3

import numpy as np
import pytest

from benchmarks.peers import use_checkout
from nuplan_mdiff_planner.scenario_filter import choose_scenarios, read_filter
from simulator_accel import Dataset


def devkit_scenarios(dataset, settings):
    from nuplan.planning.scenario_builder.nuplan_db.nuplan_scenario_builder import NuPlanScenarioBuilder
    from nuplan.planning.scenario_builder.scenario_filter import ScenarioFilter
    from nuplan.planning.utils.multithreading.worker_sequential import Sequential

    builder = NuPlanScenarioBuilder(
        str(dataset.log_folder), str(dataset.maps_root), "", None, "nuplan-maps-v1.0", verbose=False
    )
    settings = {**dict.fromkeys(ScenarioFilter.__dataclass_fields__), **settings}
    return builder.get_scenarios(ScenarioFilter(**settings), Sequential())


def devkit_choice(dataset, settings):
    return {scenario.token for scenario in devkit_scenarios(dataset, settings)}


def test_filter_files_as_people_save_them(tmp_path):
    text = "# mine\r\nscenario_tokens:\r\n  - 0123456789012345\r\n  - 12345678e1234567\r\nshuffle: no\r\nlog_names:\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "filter.yaml").write_bytes(text.encode(encoding))
        wanted = read_filter(tmp_path / "filter.yaml")
        assert (wanted.scenario_tokens, wanted.shuffle, wanted.log_names) == (
            {"0123456789012345", "12345678e1234567"},
            False,
            None,
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario_type: [a]", "unknown key"),
        ("shuffle: true\nshuffle: false", "twice"),
        ("ego_route_radius: 30", "not supported"),
        ("- a", "key: value"),
    ],
)
def test_bad_filters_name_the_cause(tmp_path, text, message):
    (tmp_path / "filter.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"filter.yaml.*{message}"):
        read_filter(tmp_path / "filter.yaml")


@pytest.mark.parametrize(
    "settings",
    [
        {"num_scenarios_per_type": 7},
        {"limit_total_scenarios": 9},
        {"limit_total_scenarios": 1},
        {"limit_total_scenarios": 0.05, "timestamp_threshold_s": 2},
    ],
)
def test_filters_choose_what_the_devkit_chooses(devkit, generated_root, tmp_path, settings):
    dataset = Dataset(generated_root)
    (tmp_path / "filter.yaml").write_text(json.dumps(settings))
    assert {key.token for key in choose_scenarios(dataset, tmp_path / "filter.yaml")} == devkit_choice(
        dataset, settings
    )


@pytest.mark.parametrize("name", ["val14", "test14-hard", "test14-random"])
def test_published_filters_work_as_they_are(devkit, generated_root, tmp_path, name, caplog):
    """On generated logs that are given the names, tokens and types that the filter asks for."""
    from omegaconf import OmegaConf

    try:
        path = use_checkout("diffusion_planner") / "diffusion_planner/config/scenario_filter" / f"{name}.yaml"
    except FileNotFoundError as error:
        pytest.skip(str(error))
    splitter = OmegaConf.load(devkit / "nuplan/planning/script/config/common/splitter/nuplan.yaml")
    settings = OmegaConf.to_container(
        OmegaConf.merge({"splitter": splitter}, {"filter": OmegaConf.load(path)}).filter, resolve=True
    )
    dataset = Dataset(shutil.copytree(generated_root, tmp_path / "data"))
    for number, key in enumerate(dataset.tagged_scenarios()):
        token = (settings["scenario_tokens"] or [key.token] * 2)[number]
        with contextlib.closing(sqlite3.connect(key.log)) as log, log:
            log.execute(
                "UPDATE lidar_pc SET token = ? WHERE token = ?", (bytes.fromhex(token), bytes.fromhex(key.token))
            )
            log.execute(
                "UPDATE scenario_tag SET lidar_pc_token = ?, type = ?",
                (bytes.fromhex(token), settings["scenario_types"][number]),
            )
        key.log.rename(key.log.with_stem(splitter.log_splits["train" if number else "val"][0]))
    chosen = {key.token for key in choose_scenarios(dataset, path)}
    assert len(chosen) == (1 if name == "val14" else 2)
    assert any("Only" in message for message in caplog.messages) == (name != "test14-random")
    assert chosen == devkit_choice(dataset, {key: value for key, value in settings.items() if key[0] != "_"})


def test_a_share_of_one_is_everything_and_the_devkits_empty_defaults_are_accepted(tmp_path):
    (tmp_path / "filter.yaml").write_text("defaults: [all_scenarios, _self_]\nlimit_total_scenarios: 1.0")
    assert read_filter(tmp_path / "filter.yaml").limit_total_scenarios is None


def test_spacing_thins_each_log(generated_root, tmp_path):
    (tmp_path / "all.yaml").write_text("shuffle: false")
    dataset = Dataset(generated_root)
    every, spaced = (choose_scenarios(dataset, tmp_path / "all.yaml", spacing) for spacing in (None, 1))
    times = np.array([key.timestamp for key in spaced if key.log == dataset.logs[0]])
    assert len(every) > 10 * len(spaced) > 20
    assert np.diff(times).min() >= 1e6


def test_tokens_that_spacing_drops_are_not_reported_missing(generated_root, tmp_path, caplog):
    (tmp_path / "all.yaml").write_text("shuffle: false")
    dataset = Dataset(generated_root)
    tokens = [key.token for key in choose_scenarios(dataset, tmp_path / "all.yaml")[:5]]
    (tmp_path / "five.yaml").write_text(f"scenario_tokens: {tokens}")
    assert len(choose_scenarios(dataset, tmp_path / "five.yaml", spacing=5)) == 1
    assert not caplog.messages
