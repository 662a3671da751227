"""What there is to draw of a fitted state, as figures and as the explorer."""
