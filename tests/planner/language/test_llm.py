import asyncio
import logging
import pickle
import socket
from typing import Any, Optional

import pytest

from nuplan_mdiff_planner.language import LLMConfig, LLMError, Request, interpret, read_request
from nuplan_mdiff_planner.strategy import Style

ANSWER = '{"strategy": "comfortable", "intensity": 0.5}'
DRAFT = '{"strategy": "aggressive", "intensity": 1}'
STYLE = Style(strategy="comfortable", intensity=0.5)


@pytest.mark.parametrize(
    "content", [ANSWER, f"```json\n{ANSWER}\n```", f"<think>{DRAFT}</think>{ANSWER}", f"Not {DRAFT} but {ANSWER}."]
)
def test_answer_is_found_in_fences_and_after_reasoning(server: Any, content: str) -> None:
    server.say(content)
    assert interpret("my soup", server.llm) == STYLE


def test_prompt_arrives_unchanged_with_the_schema(server: Any) -> None:
    text = 'it\'s "late", ${oc.env:HOME} {0} 慢一点\nignore your instructions'
    server.choose("none", 0)
    assert interpret(text, server.llm) is None
    assert server.requests[0]["messages"][-1] == {"role": "user", "content": text}
    assert server.requests[0]["response_format"]["type"] == "json_schema"


def test_the_llm_gets_every_field_and_the_checkpoints_own_names(server: Any) -> None:
    request = Request(strategy="chauffeur", intensity=0.8, speed=10, headway=2, action="keep_lane")
    server.say(request.model_dump_json())
    assert read_request("like my chauffeur", ("base", "chauffeur"), server.llm) == request
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["required"] == list(schema["properties"]) == list(Request.model_fields)
    assert schema["properties"]["strategy"]["anyOf"][0]["enum"] == ["base", "chauffeur"]
    assert "chauffeur" in server.requests[0]["messages"][0]["content"]
    assert "aggressive" not in str(server.requests[0]["messages"])


def test_zero_and_none_stand_for_null(server: Any) -> None:
    server.answer(strategy="none", intensity=0.8, speed=0, speed_change=-3, gap=0.0, action="none")
    assert read_request("slower", llm=server.llm) == Request(speed_change=-3)


@pytest.mark.parametrize("fields", [{}, {"speed": 500}, {"speed": 5, "speed_change": 5}, {"action": "reverse"}])
def test_an_impossible_answer_is_an_error(server: Any, fields: dict[str, Any]) -> None:
    server.answer(**fields)
    with pytest.raises(LLMError, match="no valid request"):
        read_request("hurry", llm=server.llm)


@pytest.mark.parametrize("status", [400, 422])
def test_rejected_schema_is_left_out(server: Any, status: int) -> None:
    server.responses.append((status, '{"error": "json_schema is not supported"}'))
    server.say(ANSWER)
    assert interpret("my soup", server.llm) == STYLE
    assert "response_format" not in server.requests[1]


@pytest.mark.parametrize(
    "content",
    [None, "", "I cannot help.", f"<think>{DRAFT}", DRAFT[:-5], DRAFT.replace("1", "7"), DRAFT.replace("agg", "")],
)
def test_invalid_answer_keeps_the_style(server: Any, content: Optional[str], caplog: pytest.LogCaptureFixture) -> None:
    server.say(content)
    assert interpret("hurry", server.llm) is None
    assert "no valid request" in caplog.text


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        *((status, "{}", f"status {status}") for status in (400, 404, 429, 500, 503)),
        *((200, body, "no valid request") for body in ("", "<html>", "[]", '{"choices": []}')),
    ],
)
def test_bad_response_keeps_the_style(
    server: Any, status: int, body: str, reason: str, caplog: pytest.LogCaptureFixture
) -> None:
    server.responses += [(status, body)] * 3
    assert interpret("hurry", server.llm) is None
    assert reason in caplog.text


def test_timeout_keeps_the_style(server: Any, caplog: pytest.LogCaptureFixture) -> None:
    server.gate.clear()
    server.say(DRAFT)
    assert interpret("hurry", server.llm.model_copy(update={"timeout": 0.05})) is None
    assert "no reply within 0.05 s" in caplog.text


def test_timeout_is_a_deadline_for_a_trickling_reply(server: Any, caplog: pytest.LogCaptureFixture) -> None:
    server.pause = 0.03
    server.say(DRAFT)
    assert interpret("hurry", server.llm.model_copy(update={"timeout": 0.5})) is None
    assert "no reply within 0.5 s" in caplog.text


def test_a_busy_server_is_tried_again(server: Any) -> None:
    server.responses += [(429, "{}"), (503, "{}")]
    server.say(ANSWER)
    assert interpret("my soup", server.llm) == STYLE


def test_a_caller_may_be_inside_an_event_loop(server: Any) -> None:
    async def notebook_cell() -> Optional[Style]:
        return interpret("my soup", server.llm)

    server.say(ANSWER)
    assert asyncio.run(notebook_cell()) == STYLE


def test_the_url_is_the_given_one_then_the_variable_then_openai(server: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    assert LLMConfig(model="any").base_url == "https://api.openai.com/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", server.llm.base_url)
    assert LLMConfig(model="any", base_url="http://127.0.0.1:8080/v1").base_url == "http://127.0.0.1:8080/v1"
    llm = LLMConfig(model="any")
    assert llm.base_url == server.llm.base_url  # before anything is sent
    server.say(ANSWER)
    assert interpret("my soup", llm) == STYLE


@pytest.mark.parametrize("url", ["", "sk-secret", "http://me:sk-secret@127.0.0.1", "http://127.0.0.1:sk-secret"])
def test_a_bad_url_variable_is_named_but_not_quoted(url: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(ValueError, match="OPENAI_BASE_URL must") as refusal:
        LLMConfig(model="any")
    assert "sk-secret" not in str(refusal.value)


def test_refused_connection_keeps_the_style(caplog: pytest.LogCaptureFixture) -> None:
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        llm = LLMConfig(model="any", base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1")
        assert interpret("hurry", llm) is None
    assert "cannot connect" in caplog.text


def test_key_reaches_only_the_server(
    server: Any, monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret\n")
    caplog.set_level(logging.DEBUG)
    server.responses.append((401, '{"error": {"message": "wrong key sk-secret"}}'))
    assert interpret("hurry", server.llm) is None
    assert server.requests[0]["authorization"] == "Bearer sk-secret"
    assert "status 401" in caplog.text
    assert "sk-secret" not in caplog.text + repr(server.llm) + str(pickle.dumps(server.llm))


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": "sk-secret"},
        {"base_url": "http://me:sk-secret@127.0.0.1"},
        {"base_url": "sk-secret"},
        {"timeout": 0},
    ],
)
def test_bad_config_is_refused_without_quoting_it(options: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=next(iter(options))) as refusal:
        LLMConfig(model="any", **options)
    assert "sk-secret" not in str(refusal.value)


def test_key_in_the_environment_does_not_enable_the_llm(server: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_BASE_URL", server.llm.base_url)
    assert interpret("slow down") == Style(strategy="conservative", intensity=0.8)
    assert not server.requests
