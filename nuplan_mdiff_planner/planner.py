"""`planner=mdiff_planner`."""

from .devkit.planner import MDiffPlanner

__all__ = ["MDiffPlanner"]
