"""Pure functions over a fitted map: graph, hierarchy, paths, explanations, novelty and scores."""
