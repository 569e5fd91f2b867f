"""Learning signals: a model and a batch in, a loss and statistics out."""
