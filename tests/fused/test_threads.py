"""The workers that share a kernel's rows."""

import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from keras_attnmem.backend.fused.threads import share
from tests.helpers import python


@pytest.mark.parametrize(("batch", "threads", "max_rows"), [(0, 2, 1), (1, 2, 9), (7, 3, 2)])
def test_each_row_is_run_once_and_not_on_the_callers_thread(batch, threads, max_rows):
    """A kernel changes how its thread treats denormal numbers."""
    rows, callers = [], set()

    def run(first, last):
        rows.extend(range(first, last))
        callers.add(threading.current_thread())

    share(run, batch, threads, max_rows)
    assert sorted(rows) == list(range(batch)) and threading.current_thread() not in callers


def test_an_error_is_raised_and_the_workers_go_on():
    with pytest.raises(ZeroDivisionError):
        share(lambda first, _: 1 / first, 4, 2, 1)
    both, count = threading.Barrier(2, timeout=60), threading.active_count()
    share(lambda *_: both.wait(), 2, 2, 1)
    assert threading.active_count() <= count


def test_calls_at_the_same_moment_do_not_wait_for_each_other():
    both = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(share, lambda *_: both.wait(), 1, 1, 1) for _ in range(2)]
    assert [call.exception() for call in calls] == [None, None]


def test_an_idle_worker_holds_no_array():
    array, is_freed = np.zeros(3), threading.Event()
    weakref.finalize(array, is_freed.set)
    share(lambda *_, held=array: None, 2, 2, 1)
    del array
    assert is_freed.wait(60)


@pytest.mark.integration
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_works_in_a_forked_process_and_after_the_main_thread_has_ended():
    script = """
import os, signal, threading
from keras_attnmem.backend.fused.threads import share
def say(word):
    share(lambda *_: print(word, flush=True), 1, 2, 1)
say("first")
if os.fork() == 0:
    signal.alarm(30)
    say("child")
    os._exit(0)
os.wait()
threading.Thread(target=lambda: threading.main_thread().join() or say("last")).start()
"""
    assert python("-c", script, timeout=120).stdout.split() == ["first", "child", "last"]
