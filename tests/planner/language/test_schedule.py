import json
import pickle
from pathlib import Path
from typing import Any

import pytest

from nuplan_mdiff_planner.language import Request, resolve_prompts
from nuplan_mdiff_planner.language.prompt_file import read_prompt_file
from nuplan_mdiff_planner.strategy import STRATEGIES


def test_timed_list_is_sorted_and_read_once(server: Any, tmp_path: Path) -> None:
    path = tmp_path / "ride.yaml"
    path.write_text("- {time: 10, prompt: slower}\n- {time: 5, prompt: hi}\n- {time: 2.5, prompt: slower}\n")
    server.answer(speed_change=-3)
    server.choose("none")
    slower = ("slower", Request(speed_change=-3))
    for _ in range(3):
        schedule = resolve_prompts(None, path, list(STRATEGIES), server.llm)
        assert pickle.loads(pickle.dumps(schedule)) == ((2.5, *slower), (5.0, "hi", Request()), (10.0, *slower))
    assert len(server.requests) == 2


def test_a_prompt_that_cannot_be_read_stops_the_run_and_is_not_remembered(server: Any) -> None:
    server.responses += [(429, "{}")] * 3
    with pytest.raises(OSError, match="HTTP status 429"):
        resolve_prompts("hurry", None, STRATEGIES, server.llm)
    server.choose("aggressive")
    assert resolve_prompts("hurry", None, STRATEGIES, server.llm)[0].request.strategy == "aggressive"


def test_single_prompt(tmp_path: Path) -> None:
    assert resolve_prompts(None, None, STRATEGIES, None) == ()
    expected = (0.0, "Chauffeur.", Request(strategy="chauffeur", intensity=1))
    assert resolve_prompts("Chauffeur.", None, ("base", "chauffeur"), None) == (expected,)
    with pytest.raises(ValueError, match="not both"):
        resolve_prompts("base", tmp_path / "prompt.txt", STRATEGIES, None)


@pytest.mark.parametrize("text", ["no", "null", "1:30", "${oc.env:HOME}", 'it\'s "late", go', "慢一点"])
def test_text_stays_text_in_files_saved_on_windows(tmp_path: Path, text: str) -> None:
    for name, content in {"a.txt": f"{text}\r\n", "a.YML": f"# ride\r\n- time: 0\r\n  prompt: {text}\r\n"}.items():
        (tmp_path / name).write_bytes(content.encode("utf-8-sig"))
        assert read_prompt_file(tmp_path / name) == [(0.0, text)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "late 😀\r\ngo\r\n".encode()),
        ("a.json", json.dumps([{"time": 0, "prompt": "late 😀\ngo"}], indent="\t").encode()),
        ("a.yaml", '- {time: 0, prompt: "late 😀\\ngo"}'.encode("utf-16")),
        ("a.yaml", '- <<: {time: 3, prompt: "late 😀\\ngo"}\n  time:\t0e-3\t'.encode()),
    ],
)
def test_every_spelling_gives_the_same_prompt(tmp_path: Path, name: str, content: bytes) -> None:
    (tmp_path / name).write_bytes(content)
    assert read_prompt_file(tmp_path / name) == [(0.0, "late 😀\ngo")]


def test_a_single_prompt_must_be_utf_8(tmp_path: Path) -> None:
    (tmp_path / "a.txt").write_text("hurry", encoding="utf-16")
    with pytest.raises(ValueError, match=r"a\.txt: .*save it as UTF-8"):
        read_prompt_file(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"hurry up", "expected a list"),
        (b"- time: 1\n\tprompt: base", "line 2"),
        (b"- {time: 0, prompt: base}\n- {time: 1:30, prompt: base}", "line 2: time must be"),
        (b"- {time: -1, prompt: base}", "time must be"),
        (b"- {time: 1, prompt: slower, please}", "quote"),
        (b"- time: 1\n  prompt: base\n  time: 2\n  prompt: hurry", "line 3: the key 'time' is given twice"),
        pytest.param(b"- time: 1\n  prompt: " + b"a" * 2001, "limit is 2000", id="long"),
        pytest.param(b"#" * 1_000_001, "larger than", id="large"),
        ("- {time: 0, prompt: café au lait}".encode("cp1252"), "save it as UTF-8"),
        (b"# nothing yet", "only comments"),
        (b"- time: 0\n  prompt: {slow}", "line 1: .*quote"),
        pytest.param(b"[" * 500_000, "nest(ed|ing)", id="deep"),
    ],
)
def test_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path: Path, content: bytes, cause: str) -> None:
    path = tmp_path / "ride.yaml"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"\A.*ride\.yaml: .*{cause}.*\Z"):
        resolve_prompts(None, path, STRATEGIES, None)
