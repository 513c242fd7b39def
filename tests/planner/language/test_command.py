import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from nuplan_mdiff_planner.backbones.checkpoint import bundled_checkpoint, new_model, save_checkpoint, shared_model
from nuplan_mdiff_planner.language import command

NOTHING = dict.fromkeys(("strategy", "intensity", "speed", "speed_change", "gap", "gap_change", "headway", "action"))


def run(*arguments: str) -> int:
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(arguments))


def test_json_has_one_line_for_each_text_even_after_a_failure(server: Any, capsys: pytest.CaptureFixture[str]) -> None:
    server.say("I cannot help.")
    server.answer(speed_change=-3, action="change_left")
    llm = ("--llm-model", "any", "--llm-base-url", server.llm.base_url)
    assert run("aggressive", "", "hurry", "ease off and move left", "--json", *llm) == 1
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {**NOTHING, "strategy": "aggressive", "intensity": 1.0},
        NOTHING,
        NOTHING,
        {**NOTHING, "speed_change": -3.0, "action": "change_left"},
    ]


def test_names_come_from_the_checkpoint(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    model = new_model(shared_model(bundled_checkpoint()).architecture, ("base", "chauffeur"))
    model.heads["chauffeur"].fc2.bias.data += 1
    save_checkpoint(tmp_path / "mine.safetensors", model, ())
    assert run("chauffeur", "--checkpoint", str(tmp_path / "mine.safetensors")) == 0
    assert capsys.readouterr().out == "chauffeur -> chauffeur, intensity 1\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["base", "--llm-timeout", "3"], "--llm-model"),
        (["base", "--llm-model", "any", "--llm-base-url", "nonsense"], "--llm-base-url: must be"),
        (["a" * 2001], "limit is 2000"),
        (["caf\udce9"], "not valid UTF-8"),
    ],
)
def test_bad_arguments_get_one_line(arguments: list[str], cause: str) -> None:
    with pytest.raises(ValueError, match=rf"\A.*{cause}.*\Z"):
        run(*arguments)


def test_exact_names_load_no_heavy_library() -> None:
    script = (
        "import sys; from nuplan_mdiff_planner.language import command; assert command.read_request('base');"
        "assert not {'torch', 'openai', 'tokenizers', 'cn2an'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
