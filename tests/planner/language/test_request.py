from typing import Any

import pytest

from nuplan_mdiff_planner.language import Request, read_request


@pytest.mark.parametrize(
    "fields",
    [
        {"speed": -1},
        {"speed_change": float("nan")},
        {"speed": 10, "speed_change": 1},
        {"gap": 10, "headway": 2},
        {"intensity": 1},
        {"action": "reverse"},
        {"safety_check": False},
    ],
)
def test_a_request_that_makes_no_sense_is_refused(fields: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=next(iter(fields))):
        Request(**fields)


def test_description() -> None:
    request = Request(strategy="comfortable", intensity=0.8, speed_change=-3, headway=2, action="change_left")
    assert request.describe() == "comfortable, intensity 0.8; speed -3.0 m/s; headway 2.0 s; change left"
    assert Request().describe() == "change nothing"


def test_a_style_that_the_checkpoint_lacks_is_not_accepted(server: Any, caplog: pytest.LogCaptureFixture) -> None:
    with pytest.raises(ValueError, match="style aggressive, but the checkpoint has base"):
        read_request("aggressive", ["base"])
    server.answer(strategy="aggressive", intensity=1, action="stop")
    assert read_request("I'm late, but stop", ["base"], server.llm) == Request(action="stop")
    assert "checkpoint has base" in caplog.text
