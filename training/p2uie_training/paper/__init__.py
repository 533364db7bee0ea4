"""The paper's recipe: its three stages, its masks and the diffusion model's losses."""
