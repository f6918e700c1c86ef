"""What moves in a picture, and when that is worth a look by the detector."""
