from pathlib import Path

import pytest

from nuplan_mdiff_planner.scenario_filter import read_filter
from nuplan_mdiff_planner.training.commands import FullRecipe
from nuplan_mdiff_planner.training.style_grpo.reward import read_style
from nuplan_mdiff_planner.yaml_files import MAX_BYTES, read_yaml, validated

RECIPE = "imitate:\n  learning_rate: 0.001\n  batch_size: 1000\n  bfloat16: true\ngrpo:\n  bfloat16: true\n"


def chain(link: str, length: int) -> str:
    """Anchors of which each holds the one before, wherever `link` has an @."""
    links = (f"a{i + 1}: &a{i + 1} {link.replace('@', f'*a{i}')}\n" for i in range(length))
    return "a0: &a0 {x: y}\n" + "".join(links)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "mine.yaml"


@pytest.mark.parametrize(
    "content",
    [
        RECIPE.replace("\n", "\r\n").encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.replace(": ", ":\t").replace("\n", "\t# why\n").encode(),
        RECIPE.replace("0.001", "1e-3").replace("1000", "1_000").replace("true", "Yes").encode(),
        f"# @package _global_\n---\n{RECIPE}...\n".encode(),
        b"grpo: &fast {bfloat16: true}\nimitate: {<<: *fast, learning_rate: .001, batch_size: 1000}",
    ],
    ids=["windows", "utf-16", "tabs", "numbers", "header", "merge"],
)
def test_a_recipe_reads_alike_however_it_is_saved(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    assert validated(FullRecipe, read_yaml(path), path) == FullRecipe(
        imitate={"learning_rate": 0.001, "batch_size": 1000, "bfloat16": True}, grpo={"bfloat16": True}
    )


def test_own_keys_and_then_earlier_merges_win(path: Path) -> None:
    path.write_text("name: mine\nterms:\n  speed: 1\n  <<: [{speed: 2, jerk: 2}, {jerk: 3, offset: 3}]")
    assert read_style(str(path)).terms == {"speed": 1, "jerk": 2, "offset": 3}


def test_only_unquoted_nulls_are_none(path: Path) -> None:
    path.write_text("a:\nb: ~\nc: null\nd: 'null'\ne: ''")
    assert read_yaml(path) == {"a": None, "b": None, "c": None, "d": "null", "e": ""}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("# log_names: [a]", "only comments"),
        ("log_names:\n\t- a", r"a tab.*\(line 2\)"),
        ("log_names: [a\nshuffle: true", r"flow sequence \(line 1\)"),
        ("shuffle: true\n---\nshuffle: false", "single document"),
        ("log_names: *mine", "undefined alias"),
        ("shuffle: true\n<<: 3", r"expected a mapping.*\(line 2\)"),
        ("[a]: b", "key must be plain text"),
        ("shuffle: \0", "control characters"),
        ("log_names: &self [*self]", "nested"),
        pytest.param("log_names: " + "[" * 1_000_000, "nest(ed|ing)", id="deep brackets"),
        pytest.param("- " * 1_000_000, "nest(ed|ing)", id="deep dashes"),
        pytest.param(chain("[[[[@]]]]", 300), "nested", id="deep by aliases"),
        pytest.param(chain("[@, @, @, @, @, @, @, @, @]", 15) + "log_names: *a15", "aliases repeat", id="bomb"),
        pytest.param(chain("{<<: [@, @, @, @, @, @, @, @, @]}", 9), "aliases repeat", id="merge bomb"),
        pytest.param("log_names: [" + "[a], " * 100 + "]", "log_names.0: .*and 95 more", id="many problems"),
    ],
)
def test_a_bad_file_gets_one_short_line_with_its_name_and_the_cause(path: Path, content: str, cause: str) -> None:
    path.write_text(content)
    with pytest.raises(ValueError, match=rf"\A.*mine\.yaml: .*{cause}.{{0,150}}\Z"):
        read_filter(path)


def test_a_long_filter_loads_and_one_beyond_the_limit_does_not(path: Path) -> None:
    tokens = {f"{number:016}" for number in range(70_000)}  # more text than aliases may repeat
    path.write_text("scenario_tokens:\n" + "".join(f"  - {token}\n" for token in tokens))
    assert read_filter(path).scenario_tokens == tokens
    path.write_text("#" * (MAX_BYTES + 1))
    with pytest.raises(ValueError, match="larger than 20,000,000 bytes"):
        read_filter(path)
