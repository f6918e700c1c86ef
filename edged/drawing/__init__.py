"""Drawing on pictures, and the wording of an event."""
