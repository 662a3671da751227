"""The fitted state, the reference rows that it keeps, and how a table is read into its features."""
