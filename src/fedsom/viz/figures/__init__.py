"""Matplotlib figures, drawn from plain values."""
