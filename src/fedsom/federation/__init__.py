"""One map from sites that keep their rows."""
