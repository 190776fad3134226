"""Replay 100,000 bars, one transaction each, and compare the end with the 10,000th bar.

    python benchmarks/soak.py

A bare Core commit takes turns with the bars that are timed, to show how the machine itself moved.
"""

import time
from contextlib import closing
from typing import Any

import numpy as np
from commit import WARM_UP_BARS, Core, open_accounts, resident_megabytes, servers, time_push

from qtnet_service.server import open_engine
from support.market import planted

MARKS, _TIMED = (10_000, 100_000), 3000


def measure() -> dict[int, dict[str, Any]]:
    """Give the memory at each mark, and the times of the 3,000 bars before it."""
    bars, figures, done = planted(6 + MARKS[-1] // 240), {}, 0
    with servers() as new_settings:
        engine = open_engine(new_settings())
        with closing(engine.database), closing(Core(engine, 1)) as core:
            open_accounts(engine, bars, 1)
            for mark in MARKS:
                for index in range(done, mark - _TIMED):
                    time_push(engine, bars, WARM_UP_BARS + index)
                timed, done = np.zeros((_TIMED, 4)), mark
                for row, index in zip(timed, range(mark - _TIMED, mark), strict=True):
                    began = time.thread_time()
                    row[0] = time_push(engine, bars, WARM_UP_BARS + index)
                    between = time.thread_time()
                    row[2] = core.time_commit(index)
                    row[1], row[3] = between - began, time.thread_time() - between
                names = ("ms a bar", "CPU ms a bar", "Core's ms", "Core's CPU ms")
                figures[mark] = dict(zip(names, 1000 * timed.mean(axis=0), strict=True))
                figures[mark]["MB resident"] = resident_megabytes("self")
    return figures


if __name__ == "__main__":
    early, late = measure().values()
    for name in early:
        print(
            f"{name:14} {early[name]:8.3f} {late[name]:8.3f} {late[name] / early[name] - 1:+7.1%}"
        )
