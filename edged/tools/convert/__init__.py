"""Makes RKNN and INT8 models on a PC, calibrated on the user's footage. The daemon needs none."""
