import threading
from typing import Any

import pytest

from nuplan_mdiff_planner.language import MAX_PROMPT_LENGTH, LiveInterpreter, live
from nuplan_mdiff_planner.strategy import Style


def finish() -> None:
    while workers := [thread for thread in threading.enumerate() if thread.name == "mdiff-language"]:
        if workers[0].is_alive():
            workers[0].join()


def test_latest_request_for_a_style_wins_and_nothing_waits(server: Any) -> None:
    server.gate.clear()
    server.choose("aggressive")
    server.choose("none")
    interpreter = LiveInterpreter(server.llm)
    for text in ("hurry", "comfortable", "nice weather"):
        interpreter.submit(text)
    assert interpreter.poll() is None
    server.gate.set()
    finish()
    assert interpreter.poll() == Style(strategy="comfortable")
    assert interpreter.poll() is None
    interpreter.submit("base")
    finish()
    assert interpreter.poll() == Style()


def test_missing_model_is_logged(monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture) -> None:
    def fail(*_: object) -> None:
        raise OSError("no model")

    monkeypatch.setattr(live, "interpret", fail)
    interpreter = LiveInterpreter()
    interpreter.submit("hurry")
    finish()
    assert interpreter.poll() is None
    assert "no model" in caplog.text


def test_long_text_is_refused_to_the_caller() -> None:
    with pytest.raises(ValueError, match="limit"):
        LiveInterpreter().submit("a" * (MAX_PROMPT_LENGTH + 1))
