"""Distance search. It serves best nodes, neighbour graphs and queries."""
