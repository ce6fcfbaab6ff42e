"""The adaptive model's tuned numbers.

Each was set by replaying real mail, and stays because taking it out measurably hurt.
docs/performance.md names the mail. Scores are in the units of `adaptive.py`.
"""

from spamfilter.tokens.signs import COHERENT, INCOHERENT, PARTLY_COHERENT, UNSIGNED

UNIT = 1000  # weights are whole thousandths of a message, so that taking one away is exact

# Scoring a message.
SMOOTHING = 300  # added to both weights of a token
FIELD_PADDING = 4  # tokens added to a field's size, so that a tiny field is not loud
LONG_BODY = 200  # distinct words, from which a message's opening is also judged by itself
OPENING_WORDS = 50
# A mailbox that has never been taught a receipt could not learn these.
SIGN_PRIORS = {COHERENT: -3.5, PARTLY_COHERENT: -1.5, INCOHERENT: 0.3, UNSIGNED: 1.25}

# Weighing a lesson.
FULL_WEIGHT = 2 * UNIT
MIN_WEIGHT = 30  # a smaller weight, or a smaller change to one, is not worth writing
FIRST_STEP, LATER_STEP = 0.25, 0.5  # of the way to the weight that it should have
SWEEPS = 3  # after the first pass, over the lessons that have any weight
SCARCE_SPAM_POWER = 1 / 3  # scarce spam weighs more, by this power of the ratio of the classes
MAX_SCARCE_HAM = 3  # scarce ham weighs more by the whole ratio, up to this
SLIP_CHANCE = {"rescue": 0.1, "ham": 0.25, "spam": 0.3, "inferred": 0.8}  # that a label is wrong
HALF_DOUBTED_HAM = 400  # with so few ham lessons, the odds of a slip among them are halved

# Placing the threshold, which is the score from which mail is spam.
MIN_LESSONS = 20  # of each class, before any verdict but "unsure"
HAM_SAMPLE = 1000  # the newest lessons, whose held-out scores stand for the mailbox's good mail
EDGE = 0.9  # the quantile at which good mail is taken to end
MIN_MARGIN, MAX_MARGIN = 2.0, 3.4  # above that edge of the mailbox's own
UNMET_HAM = 23  # over the root of the ham lessons: where kinds of good mail not yet met may reach
SLOPE = 2.0  # log-odds for each unit of score
