import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Optional

import pytest

from nuplan_mdiff_planner.language import LLMConfig


class ScriptedServer(ThreadingHTTPServer):
    """A chat endpoint on loopback that gives prepared responses in order, each once `gate` is open."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.responses: list[tuple[int, str]] = []
        self.requests: list[dict[str, Any]] = []
        self.pause = 0.0  # seconds between the bytes of a body
        self.gate = threading.Event()
        self.gate.set()
        # The model's name keeps remembered answers apart when a port is used again.
        self.llm = LLMConfig(model=f"scripted-{uuid.uuid4()}", base_url=f"http://127.0.0.1:{self.server_port}/v1")

    def say(self, content: Optional[str]) -> None:
        self.responses.append((200, json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})))

    def choose(self, strategy: str, intensity: float = 1.0) -> None:
        self.answer(strategy=strategy, intensity=intensity)

    def answer(self, **fields: Any) -> None:
        self.say(json.dumps(fields))


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "authorization": self.headers["Authorization"]})
        self.server.gate.wait()
        status, body = self.server.responses.pop(0)
        with contextlib.suppress(ConnectionError):  # the client may have timed out
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            for byte in body.encode():
                self.wfile.write(bytes([byte]))
                time.sleep(self.server.pause)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@pytest.fixture
def server(monkeypatch: pytest.MonkeyPatch) -> Iterator[ScriptedServer]:
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ScriptedServer() as scripted:
        threading.Thread(target=scripted.serve_forever, args=(0.01,), daemon=True).start()
        yield scripted
        scripted.gate.set()
        scripted.shutdown()
