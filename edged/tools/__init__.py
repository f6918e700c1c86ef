"""What the commands do, apart from running the daemon. The daemon imports none of it."""
