"""The self-organizing map: lattice, per-node statistics, training, and the estimator."""
