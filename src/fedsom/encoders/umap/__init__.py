"""UMAP, stage by stage: the space that rows are compared in, their affinities, and the layout."""
