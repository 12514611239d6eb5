"""Running the command line as a user does."""

import os
import subprocess
import sys


def voxseal(*arguments, env=None, stdin=b"", cwd=None):
    """Run `voxseal` in a new process. `stdout` and `stderr` of the result are text."""
    return _run([sys.executable, "-m", "voxseal", *map(str, arguments)], env, stdin, cwd)


def shell(script, *, env=None, cwd=None):
    """Like `voxseal`, for a Bash script that calls it. The first failure ends the script."""
    function = f'voxseal() {{ "{sys.executable}" -m voxseal "$@"; }}\n'
    return _run(["bash", "-eo", "pipefail", "-c", function + script], env, b"", cwd)


def _run(command, env, stdin, cwd):
    result = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        cwd=cwd,
        timeout=300,
        start_new_session=True,  # So that no prompt reaches the developer's terminal.
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result
