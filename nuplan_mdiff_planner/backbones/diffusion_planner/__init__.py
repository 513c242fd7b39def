"""The second backbone: Diffusion Planner's inputs and network, quirks included, so that its weights can be imported."""
