"""Atlases from sites that keep their rows, and from other atlases."""
