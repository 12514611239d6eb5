"""Skips the tests that need what this system lacks. `tests/test_platforms.py` checks the lists."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# These use fork, pty or resource as they are imported.
POSIX_MODULES = [
    "lock/test_lock_command.py",
    "server/test_outages.py",
    "server/test_serve_command.py",
    "store/test_migration.py",
    "store/test_rotation.py",
    "store/test_sharing.py",
]
POSIX_TESTS = {
    "file modes": [
        "test_a_file_comes_back_by_voice_and_by_recovery_code",
        "test_a_file_is_written_and_replaced_whole_or_not_at_all",
        "test_a_key_file_is_private_and_never_overwritten",
        "test_init_says_where_the_key_is_and_overwrites_nothing",
        "test_saved_vectors_repeat_the_evaluation_and_are_private",
        "test_the_file_is_private_and_holds_no_name_or_bits",
    ],
    "signals": [
        "test_ctrl_c_ends_an_enrolment_that_waits_for_a_pipe",
        "test_ctrl_c_is_never_swallowed",
        "test_turns_come_while_the_pipe_is_open_and_ctrl_c_prints_the_rest",
    ],
    "fork": [
        "test_a_lone_clip_takes_a_second_core_only_where_one_is_allowed",
        "test_threads_and_a_fork_share_a_store_while_keys_change",
        "test_vectors_depend_on_neither_order_nor_thread_nor_fork",
    ],
    "named pipes and devices": [
        "test_a_pipe_is_held_up_to_a_limit",
        "test_a_pipe_is_never_replaced",
        "test_memory_does_not_grow_with_the_file_and_no_file_stays_open",
        "test_what_is_not_a_file_is_refused",
    ],
    "a shell": [
        "test_a_closed_stream_changes_no_result",
        "test_a_sox_that_fails_is_quoted",
        "test_the_quick_start_runs",
    ],
    "home folders": [
        "test_a_kernel_runs_where_it_cannot_be_kept",
        "test_a_network_is_found_again_and_the_home_folder_is_not_named",
        "test_a_tilde_is_the_home_folder",
        "test_a_tilde_is_the_home_folder_and_memory_is_no_destination",
        "test_a_tilde_is_the_home_folder_and_otherwise_a_letter",
        "test_models_load_without_a_home_and_a_download_says_what_to_set",
    ],
    "file names, and renaming a file that is open": [
        "test_a_windows_network_path_has_no_authority_in_its_uri",
        "test_an_open_store_refuses_a_file_that_was_replaced",
    ],
}
LINUX_TESTS = {
    "/proc": ["test_the_runtime_starts_no_thread_and_writes_no_file"],
    "O_TMPFILE": [
        "test_a_program_that_handles_a_signal_itself_goes_on",
        "test_a_signal_removes_hidden_files_and_still_ends_the_process",
    ],
}
AMR_TESTS = [
    "test_a_codec_repeats_and_keeps_the_length_the_level_and_the_band[amr]",
    "test_the_command_measures_stores_with_a_history",
]


@cache
def _has_amr():
    try:
        return b"amr-nb" in subprocess.run(["sox", "--help"], capture_output=True).stdout
    except OSError:
        return False


class Platform:
    """A pytest plugin for a value of `sys.platform`."""

    def __init__(self, name=sys.platform):
        self._left_out = [TESTS / each for each in POSIX_MODULES if name == "win32"]
        lacking = {"POSIX": POSIX_TESTS} if name == "win32" else {}
        lacking |= {"Linux": LINUX_TESTS} if name != "linux" else {}
        self._reasons = {
            test: f"Needs {system} for {need}"
            for system, needs in lacking.items()
            for need, tests in needs.items()
            for test in tests
        }

    def pytest_report_header(self):
        return [f"Left out, since it needs POSIX: {path.name}" for path in self._left_out]

    def pytest_ignore_collect(self, collection_path):
        return collection_path in self._left_out or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if reason := self._reasons.get(item.originalname):
            pytest.skip(reason)
        if item.name in AMR_TESTS and not _has_amr():
            pytest.skip("Needs sox with the AMR codec")
