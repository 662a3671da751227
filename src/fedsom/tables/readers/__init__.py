"""Files, frames and arrays as chunks of a table."""
