"""The mathematics of diffusion: the noise schedule, samplers and guidance. There is no network in it."""
