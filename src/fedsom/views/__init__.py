"""Figures and the HTML explorer."""
