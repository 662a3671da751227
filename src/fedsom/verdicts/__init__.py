"""Naming a row, judging its novelty, and measuring on held-out rows how far to trust both."""
