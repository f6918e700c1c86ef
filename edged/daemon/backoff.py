"""When to restart a worker that has died."""

# Quick at first, since most deaths happen once. After the last delay the circuit opens.
DELAYS_S = (0.05, 0.05, 0.1, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
OPEN_CIRCUIT_S = 30.0
# A worker that worked this long died of something new.
STABLE_S = 5.0
# For a worker that cannot start for now. The last is repeated.
WAITS_S = (2.0, 5.0, 10.0, 30.0)


class Backoff:
    def __init__(self) -> None:
        self._strikes = 0

    @property
    def circuit_open(self) -> bool:
        return self._strikes > len(DELAYS_S)

    def next_delay(self, ran_seconds: float) -> float:
        self._strikes = 1 if ran_seconds >= STABLE_S else self._strikes + 1
        return OPEN_CIRCUIT_S if self.circuit_open else DELAYS_S[self._strikes - 1]
