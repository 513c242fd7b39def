"""Serves the planner to the devkit's RemotePlanner, as a leaderboard submission does."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from simulator_accel import Cache, Scenarios, Simulation
from simulator_accel.files import find_maps_root

from ..cli import run_command
from ..scene.context import SceneContext
from ..scene.route_context import route_context_for
from ..settings import PlannerConfig
from ..sources import DEMO_SCENES
from ..yaml_files import validated
from .numerics import check_numpy

_SERVER_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server on the port would silently take some of the calls
    ("grpc.max_receive_message_length", 64 << 20),  # the first step brings the whole history, however crowded
)


def import_protocol() -> ModuleType:
    """The devkit's generated gRPC code, which protobuf 4 and later load only in their pure-Python mode."""
    from google import protobuf

    if int(protobuf.__version__.partition(".")[0]) >= 4:
        os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "python")
    return importlib.import_module("nuplan.submission.challenge_pb2_grpc")


class _Forwarder:
    """Holds calls until the servicer exists."""

    def __init__(self, servicer: Future) -> None:
        self._servicer = servicer

    def InitializePlanner(self, request: Any, context: Any) -> Any:
        return self._servicer.result().InitializePlanner(request, context)

    def ComputeTrajectory(self, request: Any, context: Any) -> Any:
        return self._servicer.result().ComputeTrajectory(request, context)


def _checked_config(settings: Sequence[str]) -> PlannerConfig:
    if not all("=" in setting for setting in settings):
        raise ValueError("settings have the form KEY=VALUE, such as strategy=comfortable")
    config = validated(PlannerConfig, dict(setting.split("=", 1) for setting in settings), "settings")
    if config.prompt or config.prompt_file:
        raise ValueError("prompts may need the network: set the strategy and intensity that `mdiff interpret` shows")
    check_numpy()
    config.policy()
    return config


def _map_index() -> Path:
    index = find_maps_root(None) / f"{os.environ.get('NUPLAN_MAP_VERSION', 'nuplan-maps-v1.0')}.json"
    if not index.is_file():
        raise FileNotFoundError(
            f"there is no {index}: set NUPLAN_DATA_ROOT to the folder that holds maps/, or NUPLAN_MAPS_ROOT"
        )
    return index


def _port() -> int:
    text = os.environ.get("SUBMISSION_CONTAINER_PORT", "50051")
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError(f"SUBMISSION_CONTAINER_PORT must be a port number, not {text!r}")
    return int(text)


def _load_servicer(config: PlannerConfig, map_index: Path, encoded: bool) -> Any:
    from .service import build_servicer

    return build_servicer(config, map_index, encoded)


def _compile(config: PlannerConfig) -> None:
    """Fills Numba's disk cache without the user's maps, and fails if the servicer could not be imported later."""
    importlib.import_module(".service", __package__)
    scenarios = Scenarios(Cache(DEMO_SCENES).episodes()[:1], config.device)
    simulation = Simulation(scenarios)
    config.policy().warm_up(SceneContext(route_context_for(scenarios), simulation.observation, simulation.episodes))


def serve(args: argparse.Namespace) -> None:
    import grpc

    config, protocol = _checked_config(args.settings), import_protocol()
    if args.compile_only:
        _compile(config)
        return
    map_index, port = _map_index(), _port()
    host = f"[{args.host}]" if ":" in args.host else args.host
    worker = ThreadPoolExecutor(1)  # the servicer holds one scenario's state
    server = grpc.server(worker, options=_SERVER_OPTIONS)
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise OSError(f"cannot listen on {host}:{port}: the port is taken, or the address is not ours") from None
    # RemotePlanner gives up after 5 s of refused connections, but waits without limit for an accepted call.
    # So the server listens first, and the devkit's slow imports come after.
    servicer = worker.submit(_load_servicer, config, map_index, args.encoded)
    protocol.add_DetectionTracksChallengeServicer_to_server(_Forwarder(servicer), server)
    server.start()
    try:
        print(f"Listening on {host}:{port}", flush=True)
        servicer.result()
        server.wait_for_termination()
    finally:
        server.stop(None)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mdiff submission", description=__doc__)
    parser.add_argument("settings", metavar="KEY=VALUE", nargs="*", help="planner keys, such as strategy=comfortable")
    parser.add_argument(
        "--host", default="127.0.0.1", help="whoever can connect can run code in this process (default: 127.0.0.1)"
    )
    parser.add_argument("--no-encoding", dest="encoded", action="store_false", help="let float32 round the poses")
    parser.add_argument("--compile-only", action="store_true", help="check the settings, compile the kernels and exit")
    parser.set_defaults(run=f"{__name__}.serve")
    return run_command(parser, argv)


if __name__ == "__main__":
    sys.exit(main())
