# GitHub Actions: no change passes unless it flies as well as the baseline, with the tracker on a real Jetson.
#
# The runner is a workstation beside the board, with OpenGL (`make setup`) and an SSH host named `jetson`. On the board,
# ~/gate is a virtual environment made with --system-site-packages. Store the first baseline from this job's artifact:
#     cp candidate/baseline.json baselines/preflight-jetson.json
name: jetson-gate

# Not `pull_request`: that would run a stranger's code on your runner and your board.
on:
  push:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    runs-on: self-hosted
    concurrency: jetson-bench  # the board flies one run at a time
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4

      - name: Install this commit here and on the board
        run: |
          make .venv/core
          .venv/bin/pip wheel --quiet --no-deps --wheel-dir dist .
          ssh jetson 'rm -rf gate/sent && mkdir gate/sent'
          scp dist/*.whl hil/requirements.txt jetson:gate/sent/
          ssh jetson 'cd gate && bin/pip install -q -r sent/requirements.txt && bin/pip install -q --no-deps --force-reinstall sent/*.whl'
          ssh jetson gate/bin/testbed hil check

      - name: Fly
        run: |
          # The agent listens on the board's loopback, is reached through SSH, and ends with the connection.
          ssh -tt -o ExitOnForwardFailure=yes -L 5600:127.0.0.1:5600 jetson \
            gate/bin/testbed hil serve --port 5600 --option ossl.runtime=tensorrt < /dev/null > agent.log &
          trap 'kill $!' EXIT
          timeout 60 sh -c 'until grep -q Listening agent.log; do sleep 1; done'
          .venv/bin/testbed suite preflight --hil 127.0.0.1:5600 --out candidate

      - name: Compare with the baseline
        if: ${{ !cancelled() }}
        run: .venv/bin/testbed compare baselines/preflight-jetson.json candidate --out candidate/comparison

      - name: Show the summaries
        if: ${{ !cancelled() }}
        run: cat candidate/comparison/comparison.md candidate/summary.md >> "$GITHUB_STEP_SUMMARY" || true

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: candidate
          path: candidate
