"""Where a local model comes from: a run's folder, or a pretrained model as it is."""
