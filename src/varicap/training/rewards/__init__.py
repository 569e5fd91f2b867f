"""What a sampled caption earns in reinforcement learning."""
