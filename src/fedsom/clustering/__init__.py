"""Nodes merged into a hierarchy of clusters, and scores of a grouping against labels."""
