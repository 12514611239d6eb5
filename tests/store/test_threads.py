"""One call that reaches BLAS with its own threads leaves them spinning on every core."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from tests.clips import enrolment_clips, probe_clip
from voxseal import Key, VoiceStore

ARITHMETIC = {"mel_energies", "log_mel", "embed", "project", "groups"}


def test_one_thread_means_one_thread_in_all_the_arithmetic():
    blas, seen = ThreadpoolController().select(user_api="blas"), set()
    before = threading.active_count()

    def watch(frame, event, _argument):
        ours = frame.f_globals.get("__name__", "").startswith("voxseal")
        if event == "call" and ours and frame.f_code.co_name in ARITHMETIC:
            threads = min(each["num_threads"] for each in blas.info())
            seen.add((frame.f_code.co_name, threads, threading.active_count() - before))

    def work():
        sys.setprofile(watch)
        store.enroll("john", enrolment_clips("john"))
        store.verify("john", probe_clip("john"))
        store.identify(probe_clip("john"))

    # The store is made on one thread and used on another, as in a web application.
    setting = blas.info()
    with (
        VoiceStore.create(":memory:", key=Key.generate(), model="gmm", threads=1) as store,
        ThreadPoolExecutor(1) as pool,
    ):
        pool.submit(work).result()
    assert seen == {(name, 1, 1) for name in ARITHMETIC}
    assert blas.info() == setting
