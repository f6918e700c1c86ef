"""Rules: tracks in, alarms out. `engine.RuleEngine` runs all the rules of one camera."""
