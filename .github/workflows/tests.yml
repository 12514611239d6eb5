name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: The README's test command
        shell: bash
        env:
          PYTEST_ADDOPTS: -rfEs # List what was skipped, and why.
          PYTHONUTF8: "1" # Tests read and write text without naming its encoding.
        # With CI set a skip is a failure, and these machines have no test data.
        run: |
          unset CI
          .ci/readme .venv/bin/pytest
