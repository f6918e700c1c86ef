"""Which parts of a picture the detector sees, and how its boxes are mapped back."""
