"""No encoder: the map is trained on the features as they are."""
