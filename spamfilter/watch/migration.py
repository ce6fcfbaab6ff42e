"""The part of the migration from release 0.1.0 that needs the mailbox at hand.

That release kept no tags, sizes or times, did not know where old mail ends, and learned nothing
from the owner's own folders.
"""

import math

from spamfilter.watch.first_run import FirstRun
from spamfilter.watch.folders import FolderRole
from spamfilter.watch.memory import Details
from spamfilter.watch.policy import Decision, Side, Stage
from spamfilter.watch.tracker import Tracker


def migrate(tracker: Tracker, first_run: FirstRun) -> None:
    """Complete what 0.1.0 remembered of a mailbox. Do nothing to any other's."""
    memory, states, roles = tracker.memory, tracker.memory.states, tracker.layout.roles
    if memory.mailbox.new_from is not None or not (states or memory.mailbox.junk):
        return
    # What had already left Junk for one of the owner's folders is no rescue of today's.
    own = tracker.messages_in(FolderRole.GOOD, FolderRole.ARCHIVE)
    left_junk = [key for key in own if states[key].side is Side.JUNK]
    tracker.accept(key for key in left_junk if states[key].stage is not Stage.FILING)
    known = [key for key, state in states.items() if state.side is not Side.JUNK]
    for folder in roles:
        _add_details(tracker, folder)
    if memory.mailbox.junk is None:  # its first run was cut short, and will now go on
        return

    first_run.list_folders()
    finished = tracker.end_old_mail()
    tracker.scan(roles, up_to=math.inf)  # what has moved since has no tag, so only content tells
    undecided = [
        key
        for key in known
        if states[key].decision is Decision.NONE and states[key].stage is not Stage.GRACE
        if not (tracker.where(key).inbox or tracker.where(key).junk)
    ]
    if first_run.learn("your own folders", undecided):
        memory.mailbox = finished


def _add_details(tracker: Tracker, folder: str) -> None:
    memory, known = tracker.memory, tracker.memory.folders[folder]
    tracker.list_folder(folder)
    listed = known.keys() & tracker.listings.get(folder, {}).keys()
    bare = [name for name in listed if memory.details[known[name]].size is None]
    for summaries in tracker.summaries(folder, bare):
        for name, summary in summaries.items():
            memory.describe(known[name], Details(None, summary.arrived_at, summary.size))
            memory.link(known[name], summary.tag or known[name])
