"""The device on which a planner can drive, once the devkit has sent it to a worker."""

from __future__ import annotations

import functools
import logging
import os

from ..settings import PlannerConfig

logger = logging.getLogger(__name__)


@functools.cache
def _say_once() -> None:
    logger.warning(
        "This worker sees no GPU, so the planner drives on the CPU. "
        "For Ray's workers to share one, set number_of_gpus_allocated_per_simulation, such as to 0.25"
    )


def in_this_worker(config: PlannerConfig) -> PlannerConfig:
    """Ray hides every GPU from a task that asked for none, and shows a task that did its own as the first."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if config.device == "cpu" or visible is None or "," in visible:
        return config
    if not visible:
        _say_once()
    return config.model_copy(update={"device": "cuda" if visible else "cpu"})
