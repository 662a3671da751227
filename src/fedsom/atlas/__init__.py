"""The stages fitted into one frozen state, and the questions that it answers."""
