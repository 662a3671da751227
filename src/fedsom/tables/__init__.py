"""Files and frames as chunks, their column profiles, and the schema that turns a chunk into features."""
