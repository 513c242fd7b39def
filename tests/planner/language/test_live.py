from typing import Any

import pytest

from nuplan_mdiff_planner.language import MAX_PROMPT_LENGTH, LiveInterpreter, LLMError, Request


def test_every_instruction_arrives_in_order_and_nothing_waits(server: Any) -> None:
    server.gate.clear()
    server.answer(speed_change=-3)
    server.answer(speed_change=-1.5)
    interpreter = LiveInterpreter(("base", "chauffeur"), server.llm)
    instructions = [interpreter.submit(text) for text in ("slower", "chauffeur", "a bit slower than that")]
    assert interpreter.poll() == []
    server.gate.set()
    assert [instruction.reading.result(10) for instruction in instructions] == [
        Request(speed_change=-3),
        Request(strategy="chauffeur", intensity=1),
        Request(speed_change=-1.5),
    ]
    assert interpreter.poll() == instructions
    assert interpreter.poll() == []
    assert interpreter.submit("base").reading.result(10).strategy == "base"


def test_a_failure_is_handed_over_and_the_queue_goes_on(server: Any) -> None:
    server.responses.append((404, "{}"))
    interpreter = LiveInterpreter(llm=server.llm)
    failed, later = interpreter.submit("hurry"), interpreter.submit("base")
    assert later.reading.result(10).strategy == "base"
    assert isinstance(failed.reading.exception(), LLMError)
    assert interpreter.poll() == [failed, later]


def test_long_text_is_refused_to_the_caller() -> None:
    with pytest.raises(ValueError, match="limit"):
        LiveInterpreter().submit("a" * (MAX_PROMPT_LENGTH + 1))
