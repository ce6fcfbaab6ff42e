"""A measured share, with its uncertainty."""

from typing import NamedTuple

from spamfilter.stats import Beta


class Rate(NamedTuple):
    """So many events in so many trials."""

    events: int
    trials: int

    @property
    def share(self) -> float:
        """The share that was seen, or 0 of no trials."""
        return self.events / self.trials if self.trials else 0.0

    def interval(self) -> tuple[float, float]:
        """Return the 95% credible interval from a uniform prior; one-sided for none or for all."""
        posterior = Beta(1, 1).update(successes=self.events, trials=self.trials)
        if self.trials and self.events in (0, self.trials):
            low, high = posterior.interval(0.9)
            return (low, 1.0) if self.events else (0.0, high)
        return posterior.interval(0.95)

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.share:.2%} (95% interval {low:.2%} to {high:.2%})"
