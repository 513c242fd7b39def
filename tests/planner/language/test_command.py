import argparse
import json
import subprocess
import sys
from typing import Any

import pytest

from nuplan_mdiff_planner.language import command


def run(*arguments: str) -> None:
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(arguments))


def test_json_has_one_line_for_each_text(server: Any, capsys: pytest.CaptureFixture[str]) -> None:
    server.choose("conservative", 0.4)
    run("aggressive", "", "ease off", "--json", "--llm-model", "any", "--llm-base-url", server.llm.base_url)
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {"strategy": "aggressive", "intensity": 1.0},
        {"strategy": None, "intensity": 0.0},
        {"strategy": "conservative", "intensity": 0.4},
    ]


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
        "import sys; from nuplan_mdiff_planner.language import command; assert command.interpret('base');"
        "assert not {'torch', 'openai', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
