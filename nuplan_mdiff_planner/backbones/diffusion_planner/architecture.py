"""The backbone's sizes and normaliser. The defaults are the papers'."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from ..interface import Sizes

LANE_POINTS = 20
AGENT_CHANNELS = 11  # x, y, cos, sin, vx, vy, width, length; vehicle, pedestrian, bicycle
STATIC_CHANNELS = 10  # x, y, cos, sin, width, length; sign, barrier, cone, other
LANE_CHANNELS = 12  # x, y; vectors to the next point and to the left and right edges; green, yellow, red, unknown
POSE_CHANNELS = 4  # x, y, cos, sin; a route's points have a lane's first four channels instead


class Statistics(BaseModel):
    """One value for each channel."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mean: tuple[FiniteFloat, ...]
    std: tuple[Annotated[FiniteFloat, Field(gt=0)], ...]


def _usual(*std: float) -> Statistics:
    return Statistics(mean=(10, *[0] * (len(std) - 1)), std=std)


class Normaliser(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    ego: Statistics = _usual(20, 20, 1, 1)
    agents: Statistics = _usual(20, 20, 1, 1, 20, 20, 20, 20, 1, 1, 1)
    statics: Statistics = _usual(20, 20, 1, 1, 20, 20, 1, 1, 1, 1)
    lanes: Statistics = _usual(*[20] * 8, 1, 1, 1, 1)
    limits: Statistics = Statistics(mean=(0,), std=(20,))
    route: Statistics = _usual(20, 20, 20, 20)
    ego_future: Statistics = _usual(20, 20, 1, 1)
    neighbour_future: Statistics = _usual(20, 20, 1, 1)

    @model_validator(mode="after")
    def _widths(self) -> Normaliser:
        for name, field in Normaliser.model_fields.items():
            given, channels = getattr(self, name), len(field.default.std)
            if len(given.mean) != channels or len(given.std) != channels:
                raise ValueError(f"{name} must have {channels} channels")
        return self


class DiffusionPlannerArchitecture(Sizes):
    backbone: Literal["diffusion_planner"] = Field(default="diffusion_planner", description="The backbone's name.")
    width: int = Field(default=192, ge=8, le=2048, description="Of a token.")
    attention_heads: int = Field(default=6, ge=1, description="In each attention layer.")
    encoder_depth: int = Field(default=3, ge=1, le=32, description="Transformer blocks that fuse the scene.")
    decoder_depth: int = Field(default=3, ge=1, le=32, description="DiT blocks.")
    neighbours: int = Field(default=10, ge=1, description="The nearest agents, whose futures are denoised.")
    agents: int = Field(default=32, ge=1, le=512, description="Agents that the encoder sees.")
    statics: int = Field(default=5, ge=1, le=512, description="Static objects that the encoder sees.")
    lanes: int = Field(default=70, ge=1, le=1024, description="Lanes that the encoder sees.")
    route_lanes: int = Field(default=25, ge=1, le=1024, description="Lanes of the route that the DiT sees.")
    normaliser: Normaliser = Field(default=Normaliser(), description="Means and deviations of inputs and outputs.")

    @model_validator(mode="after")
    def _neighbours_are_agents(self) -> DiffusionPlannerArchitecture:
        if self.neighbours > self.agents:
            raise ValueError("neighbours cannot exceed agents")
        return self
