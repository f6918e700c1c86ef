"""Collecting examples, and training on them. The daemon imports none of it."""
