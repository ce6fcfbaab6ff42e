"""The Bayes decision rule: take the action whose expected loss is least."""

import math

from . import checks


def reject_thresholds(
    false_alarm_cost: float, miss_cost: float, reject_cost: float
) -> tuple[float, float]:
    """The (lower, upper) log-odds between which rejecting has the least expected loss.

    Where rejecting never pays, both are the plain boundary, ln(false_alarm_cost / miss_cost).
    """
    checks.positive(false_alarm_cost, "false_alarm_cost")
    checks.positive(miss_cost, "miss_cost")
    if not reject_cost >= 0:
        raise ValueError(f"reject_cost must be zero or more, not {reject_cost}")
    if reject_cost == 0:
        return -math.inf, math.inf
    # "No" costs p * miss and "yes" costs (1 - p) * false_alarm: find where each meets reject_cost.
    if reject_cost >= false_alarm_cost * miss_cost / (false_alarm_cost + miss_cost):
        boundary = math.log(false_alarm_cost / miss_cost)
        return boundary, boundary
    return (
        math.log(reject_cost / (miss_cost - reject_cost)),
        math.log((false_alarm_cost - reject_cost) / reject_cost),
    )
