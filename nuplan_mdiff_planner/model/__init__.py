"""Networks, diffusion schedule, samplers and checkpoints."""
