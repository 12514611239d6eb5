"""The suite's guards for other systems, checked from this one."""

import os
import re
import subprocess
import sys

from tests.platforms import AMR_TESTS, LINUX_TESTS, POSIX_MODULES, POSIX_TESTS, TESTS

SOURCES = {
    path.relative_to(TESTS).as_posix(): path.read_text("utf-8") for path in TESTS.rglob("*.py")
}
AS_ON_WINDOWS = """
import sys, pytest
from tests.platforms import Platform
sys.exit(pytest.main(sys.argv[1:], plugins=[Platform("win32")]))
"""


def test_each_guarded_test_exists():
    defined = set(re.findall(r"(?m)^def (test_\w+)", "".join(SOURCES.values())))
    lists = [*POSIX_TESTS.values(), *LINUX_TESTS.values(), AMR_TESTS]
    assert not {name.partition("[")[0] for names in lists for name in names} - defined


def test_just_the_modules_that_windows_cannot_import_are_left_out():
    posix = r'(?m)^((import|from) (fcntl|grp|pty|pwd|resource|termios)\b|\w+ = .*context\("fork)'
    code = {name: re.sub(r'(?s)""".*?"""', "", text) for name, text in SOURCES.items()}
    assert {name for name, text in code.items() if re.search(posix, text)} == set(POSIX_MODULES)


def test_a_guarded_test_is_skipped_with_its_reason():
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS, "-rs", "-k", "pipe", TESTS / "test_files.py"],
        cwd=TESTS.parent,
        env=os.environ | {"CI": "", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "Needs POSIX for named pipes" in done.stdout
