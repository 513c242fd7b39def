"""What a passenger can ask for."""

from typing import Literal, Optional

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..strategy import Style

Action = Literal["stop", "pull_over", "resume", "change_left", "change_right", "overtake", "keep_lane"]

# What a slight, a plain and a strong request mean when they give no number.
DEGREES = ("slight", "plain", "strong")
INTENSITIES = (0.4, 0.8, 1.0)
SPEED_STEPS = (1.5, 3.0, 6.0)  # m/s
GAP_STEPS = (3.0, 6.0, 12.0)  # m
CAR_LENGTH = 5.0  # m, as a unit of gaps

# Past these, a number is a slip or is about something else.
MAX_SPEED = 70.0  # m/s
MAX_GAP = 300.0  # m
MAX_HEADWAY = 20.0  # s


class Request(BaseModel):
    """One text's orders. A field that it does not ask for is None, and a change applies to what is in force."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    strategy: Optional[str] = None
    intensity: Optional[float] = Field(default=None, ge=0, le=1)
    speed: Optional[float] = Field(default=None, gt=0, le=MAX_SPEED)  # m/s
    speed_change: Optional[float] = Field(default=None, ge=-MAX_SPEED, le=MAX_SPEED)  # m/s
    gap: Optional[float] = Field(default=None, gt=0, le=MAX_GAP)  # m
    gap_change: Optional[float] = Field(default=None, ge=-MAX_GAP, le=MAX_GAP)  # m
    headway: Optional[float] = Field(default=None, gt=0, le=MAX_HEADWAY)  # s
    action: Optional[Action] = None

    @model_validator(mode="after")
    def _check_agreement(self) -> "Request":
        if (self.strategy is None) != (self.intensity is None):
            raise ValueError("strategy and intensity go together")
        for rivals in (("speed", "speed_change"), ("gap", "gap_change", "headway")):
            if sum(getattr(self, name) is not None for name in rivals) > 1:
                raise ValueError(f"give only one of {', '.join(rivals)}")
        return self

    def __bool__(self) -> bool:
        """Whether anything is asked for."""
        return bool(self.model_dump(exclude_none=True))

    @property
    def style(self) -> Optional[Style]:
        if self.strategy is None or self.intensity is None:
            return None
        return Style(strategy=self.strategy, intensity=self.intensity)

    @property
    def has_orders(self) -> bool:
        """Whether anything but a style is asked for."""
        return bool(self.model_dump(exclude={"strategy", "intensity"}, exclude_none=True))

    def describe(self) -> str:
        """One line for people, which holds none of the passenger's words."""
        wordings = {
            "strategy": f"{{}}, intensity {self.intensity or 0:g}",
            "speed": "speed {:.1f} m/s",
            "speed_change": "speed {:+.1f} m/s",
            "gap": "gap {:.1f} m",
            "gap_change": "gap {:+.1f} m",
            "headway": "headway {:.1f} s",
        }
        asked = self.model_dump(exclude_none=True)
        parts = [wording.format(asked[name]) for name, wording in wordings.items() if name in asked]
        if self.action:
            parts.append(self.action.replace("_", " "))
        return "; ".join(parts) or "change nothing"
