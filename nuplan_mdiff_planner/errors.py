"""One-line messages for users."""

from __future__ import annotations

from pydantic import ValidationError

_MAX_PROBLEMS = 5


def describe(error: BaseException) -> str:
    """Never repeats a rejected value, which could be a misplaced API key."""
    if not isinstance(error, ValidationError):
        return " ".join(str(error).split())
    problems = []
    for problem in error.errors()[:_MAX_PROBLEMS]:
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key {key!r}")
        elif problem["type"] == "missing":
            problems.append(f"missing key {key!r}")
        else:
            cause = problem["msg"].removeprefix("Value error, ")
            problems.append(f"{key}: {cause}" if key else cause)
    if error.error_count() > _MAX_PROBLEMS:
        problems.append(f"and {error.error_count() - _MAX_PROBLEMS} more")
    return "; ".join(problems)
