"""Fitting the stages into one frozen state, and the questions that can be put to it. `front.Atlas` is the way in."""
