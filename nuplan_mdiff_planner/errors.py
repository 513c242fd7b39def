"""One-line messages for users."""

from __future__ import annotations

from pydantic import ValidationError


def describe(error: Exception) -> str:
    """Never repeats a rejected value, which could be a misplaced API key."""
    if not isinstance(error, ValidationError):
        return " ".join(str(error).split())
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key {key!r}")
        elif problem["type"] == "missing":
            problems.append(f"missing key {key!r}")
        else:
            problems.append(f"{key}: {problem['msg']}" if key else problem["msg"])
    return "; ".join(problems)
