"""`mdiff explain`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ..analysis.findings import as_json, as_text, key_moment
from ..analysis.trace import Trace, record
from ..sources import find_episode
from .score import planner_config
from .viewing_options import FILMS, PAGE, STILLS, check_suffix


def _write(path: Path, trace: Trace, moment: int, words: bool) -> None:
    """Imports the libraries for drawing only if they are needed."""
    if path.suffix.lower() == PAGE:
        from ..analysis.page import write_page

        write_page(path, trace, moment)
        return
    from ..analysis.pictures import write_film, write_still

    if path.suffix.lower() in STILLS:
        write_still(path, [trace], moment, words)
    else:
        write_film(path, [[trace]], words=words)


def explain(args: argparse.Namespace) -> int:
    for path in args.out:
        check_suffix(path, (PAGE, *STILLS, *FILMS))
    config = planner_config(args)
    policy, episode = config.policy(), find_episode(args.data_root, args.scenario, args.split, args.filter)
    seconds = (episode.times[-2] - episode.times[episode.start]) * 1e-6
    if args.time is not None and not 0 <= args.time <= round(seconds, 1):
        raise ValueError(f"--time must be from 0 to {seconds:.1f} in this scenario")
    (trace,) = record([episode], policy, policy.style.label, args.traffic, config.device)
    for receipt in trace.receipts:
        print(receipt, file=sys.stderr)
    print(json.dumps(as_json(trace)) if args.json else as_text(trace), flush=True)
    moment = key_moment(trace) if args.time is None else int(abs(trace.times[:-1] - args.time).argmin())
    for path in args.out:
        _write(path, trace, moment, args.show_words)
        print(f"Wrote {path}", file=sys.stderr)
    return 0
