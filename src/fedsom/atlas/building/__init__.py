"""Making an atlas from a table, and taking more rows into it."""
