"""Adapters for Dask and Flower."""
