"""Keeps a worker's filter up to date from another thread, so that scoring never asks the store.

A database that hangs would otherwise hold up mail. While it is down, mail is judged by the last
snapshot.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from spamfilter.errors import StoreError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import error_code
from spamfilter.settings import Settings
from spamfilter.system.log import cause, log

REFRESH = 0.25
# After SLOW seconds without an answer the store counts as down. After STUCK more, the thread and
# the connections are given up for new ones.
SLOW, STUCK = 2.0, 5.0


class Follower:
    """Whatever may wait for the store goes to `store_thread`."""

    def __init__(self, settings: Settings) -> None:
        self.filter = SpamFilter(settings=settings, max_age=math.inf)
        self.store_thread = ThreadPoolExecutor(1)
        self.fault: str | None = None  # the code of what keeps the filter from being up to date
        self._tried = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()
        self._tried.wait()

    def _follow(self) -> None:
        while True:
            work = self.store_thread.submit(self._refresh)
            if not wait([work], SLOW).done:
                self._report(StoreError("the store is slow to answer"))
            if wait([work], STUCK).done:
                self._report(work.exception())
            else:
                self.store_thread = ThreadPoolExecutor(1)
                self.filter.close()
            time.sleep(REFRESH)

    def _refresh(self) -> None:
        self.filter.require_store()
        self.filter.preload()

    def _report(self, fault: BaseException | None) -> None:
        code = error_code(fault) if fault else None
        if code != self.fault:
            log.warning(cause(fault) if fault else "the store answers again")
        self.fault = code
        self._tried.set()
