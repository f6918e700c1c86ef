"""What every worker process has, whatever its role: its fork, its supervision and its channel."""
