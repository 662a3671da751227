"""Images as histograms of gradient direction, embedded by UMAP."""
