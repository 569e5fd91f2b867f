"""The training loop, its checkpoints and run folders."""
