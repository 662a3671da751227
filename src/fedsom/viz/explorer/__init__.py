"""The explorer: one HTML page, and the scripts and styles that go into it."""
