"""The way in from Python: `Atlas`, `load`, the functions that take or give one, and the config file."""
