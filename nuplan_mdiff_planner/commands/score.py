"""`mdiff evaluate` and `mdiff simulate`."""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from simulator_accel import Dataset
from simulator_accel.files import ScenarioKey, private_folder

from ..analysis.report import as_text, printable
from ..analysis.results import OPEN_LOOP, Result, flat_rows, write_csv, write_result
from ..devkit import simulate as devkit
from ..devkit.checkout import devkit_root
from ..devkit.overrides import read_overrides
from ..language.command import llm_from_arguments
from ..long_evaluation import evaluate_scenarios, rank_and_size
from ..orders import summarise
from ..scenario_filter import choose_scenarios
from ..settings import PlannerConfig
from ..yaml_files import validated


def planner_config(args: argparse.Namespace) -> PlannerConfig:
    given = {key: value for key, value in vars(args).items() if key in PlannerConfig.model_fields and value is not None}
    return validated(PlannerConfig, {**given, "llm": llm_from_arguments(args)}, "options")


def _check_writable(path: Path | None, suffix: str, option: str) -> None:
    """Before the work, which may take hours."""
    if path is None:
        return
    if path.suffix.lower() != suffix or path.is_dir():
        raise ValueError(f"{option} must name a {suffix} file, not {path}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror}") from None


def _announce(dataset: Dataset, keys: Sequence[ScenarioKey]) -> None:
    """Bad input is refused first, in a line of its own."""
    for name in dict.fromkeys(key.map_name for key in keys):
        if not dataset.map_path(name).is_file():
            raise FileNotFoundError(f"the map {dataset.map_path(name)} does not exist")
    types, logs = len({key.scenario_type for key in keys}), len({key.log for key in keys})
    if rank_and_size()[0] == 0:
        print(f"Driving {len(keys):,} scenarios of {types} types from {logs:,} logs", file=sys.stderr, flush=True)


def _report(result: Result, args: argparse.Namespace, config: PlannerConfig) -> int:
    for row in result.scenarios:
        if row.error:
            print(printable(f"{row.log_name} {row.token} failed: {row.error}"), file=sys.stderr)
    for prompt, outcomes in zip(config.prompts, zip(*(row.prompts for row in result.scenarios if row.prompts))):
        print(summarise(prompt, outcomes), file=sys.stderr)
    print(json.dumps(result.summary()) if args.json else as_text(result))
    if args.csv:
        write_csv(args.csv, flat_rows(result))
    return int(any(row.error for row in result.scenarios))


def evaluate(args: argparse.Namespace) -> int:
    config = planner_config(args)
    config.policy()
    _check_writable(args.out, ".json", "--out")
    _check_writable(args.csv, ".csv", "--csv")
    dataset = Dataset(args.data_root, args.split)
    keys = choose_scenarios(dataset, args.filter, scored=True)
    _announce(dataset, keys)
    rows = evaluate_scenarios(dataset, keys, config, args.traffic, args.workers)
    if rank_and_size()[0]:
        return 0
    name = config.run_name(config.opening_style)
    result = Result(planner=name, challenge=args.traffic, settings=config.model_dump(mode="json"), scenarios=rows)
    try:
        if args.out:
            write_result(args.out, result)
    finally:
        status = _report(result, args, config)
    return status


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """A request to stop then cleans up as Ctrl-C does. One that is ignored, as under `nohup`, stays so."""
    numbers = [signal.SIGTERM, signal.SIGHUP] if threading.current_thread() is threading.main_thread() else []
    with contextlib.ExitStack() as stack:
        for number in numbers:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _lasting_log(output: Path, is_kept: bool) -> Path:
    log = output / devkit.LOG_FILE
    return log if is_kept else Path(shutil.copy(log, private_folder("logs")))


def _devkit_run(args: argparse.Namespace) -> devkit.DevkitRun:
    config, root, texts = planner_config(args), args.data_root, args.overrides
    devkit_root()
    if root and re.fullmatch(r"[+~]*[\w.@]+=.*|~\w[\w.]*", root, re.DOTALL) and not Path(root).exists():
        root, texts = None, [root, *texts]  # DATA_ROOT was left out
    overrides = read_overrides(texts)
    asked = [OPEN_LOOP] * args.open_loop + [args.traffic] * (args.traffic != "replay") + [overrides.challenge]
    challenges = list(dict.fromkeys(filter(None, asked))) or ["replay"]
    if len(challenges) > 1:
        raise ValueError(f"choose one challenge, not {' and '.join(challenges)}")
    if overrides.drives_ours:
        config.policy()
    dataset = Dataset(root, args.split)
    keys = choose_scenarios(dataset, args.filter, changes=overrides.filter_changes, scored=True)
    if challenges == [OPEN_LOOP]:
        keys = devkit.long_enough(keys)
    # The devkit's process pool forks, which CUDA does not survive.
    on_gpu = config.device != "cpu" or any(".device=cuda" in text for text in texts)
    workers = 1 if on_gpu else min(args.workers or torch.get_num_threads(), len(keys))
    return devkit.DevkitRun(dataset, keys, challenges[0], config, overrides, workers, keep_logs=bool(args.out))


def simulate(args: argparse.Namespace) -> int:
    if rank_and_size()[1] > 1:
        raise ValueError("only `mdiff evaluate` shares its work under torchrun")
    _check_writable(args.csv, ".csv", "--csv")
    run = _devkit_run(args)
    with _unwinding_on_signals(), tempfile.TemporaryDirectory(prefix="mdiff-") as scratch:
        output = devkit.output_folder(args.out or Path(scratch), run.challenge)
        devkit.check(run, output)
        _announce(run.dataset, run.keys)
        try:
            result = devkit.simulate(run, output)
        except ChildProcessError as error:
            raise ChildProcessError(f"{error} (see {_lasting_log(output, run.keep_logs)})") from None
        print(f"The devkit's messages are in {_lasting_log(output, run.keep_logs)}", file=sys.stderr)
    return _report(result, args, run.config)
