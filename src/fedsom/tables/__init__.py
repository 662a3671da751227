"""From files and frames to features: table -> chunks -> profile -> schema -> a float32 matrix."""
