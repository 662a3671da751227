"""An atlas as figures and as the explorer."""
