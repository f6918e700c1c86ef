"""What everything else builds on: stages, the graph, frames, errors and the plumbing."""
