"""The options of a fit, the stages that `fit`, `tune` and sites share, and the edits to a fitted state."""
