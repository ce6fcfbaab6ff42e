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
SCARCE_SPAM_POWER = 0.37  # scarce spam weighs more, by this power of the ratio of the classes
MAX_SCARCE_HAM = 3  # scarce ham weighs more by the whole ratio, up to this
RESCUE_WEIGHT = 4  # a rescue weighs so many times more, and less where ham abounds
SLIP_CHANCE = {"rescue": 0.1, "ham": 0.25, "spam": 0.3, "inferred": 0.8}  # that a label is wrong
HALF_DOUBTED_HAM = 400  # with so few ham lessons, the odds of a slip among them are halved

# Placing the threshold, which is the score from which mail is spam.
MIN_LESSONS = 20  # of each class, before any verdict but "unsure"
SAMPLE = 1000  # of each class: the newest lessons, whose held-out scores are used
HAM_END, SPAM_START = 0.9, 0.16  # the quantiles at which ham is taken to end, and spam to start
MARGIN = 2.0  # at least, above the end of the mailbox's own ham
# Room for good mail of kinds not yet met: a share of the way to the spam, and more while ham is
# scarce, which is UNMET / sqrt(ham lessons + UNMET_PADDING).
ROOM, UNMET, UNMET_PADDING = 0.31, 28, 100
UNFITTED_SLOPE = 1.5  # log-odds for each unit of score, until there are lessons to fit to
