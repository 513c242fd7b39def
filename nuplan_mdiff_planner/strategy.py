"""Driving styles: which output head drives, and how strongly."""

from pydantic import BaseModel, ConfigDict, Field

STRATEGIES = ("base", "aggressive", "conservative", "comfortable")


class Style(BaseModel):
    """A head's name, and how far to blend from the base head (0) to that head (1)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Any name is allowed here because users train heads of their own; the checkpoint validates it.
    strategy: str = "base"
    intensity: float = Field(default=1.0, ge=0.0, le=1.0, allow_inf_nan=False)

    @property
    def label(self) -> str:
        is_whole = self.intensity == 1 or self.strategy == STRATEGIES[0]
        return self.strategy if is_whole else f"{self.strategy} {self.intensity:.0%}"
