"""The questions that can be put to a fitted state, and their results."""
