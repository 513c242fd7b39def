"""M-Diffusion Planner's GRPO, which tunes one output head for a driving style."""
