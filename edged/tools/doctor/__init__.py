"""`edged doctor`: checks of the board, the runtimes, the models, the cameras and the broker."""
