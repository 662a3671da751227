"""Principal components as an encoder."""
