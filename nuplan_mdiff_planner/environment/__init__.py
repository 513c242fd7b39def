"""The engine as a Gymnasium environment. Importing this package registers `NuPlanDriving-v0`."""

import gymnasium

from .observations import PARTS, split_observation
from .single import DrivingSingleEnv
from .vector import DrivingVectorEnv

ENV_ID = "NuPlanDriving-v0"

gymnasium.register(
    ENV_ID, entry_point=f"{__name__}:DrivingSingleEnv", vector_entry_point=f"{__name__}:DrivingVectorEnv"
)

__all__ = ["ENV_ID", "PARTS", "DrivingSingleEnv", "DrivingVectorEnv", "split_observation"]
