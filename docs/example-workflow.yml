# Gates a pull request on its base commit. Copy it into .github/workflows/.
name: attention kernels
on: pull_request
permissions:
  contents: read

jobs:
  gate:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, suite: smoke, device: "sim:sm90"}
          # A runner of your own, with a GPU. Do not let pull requests from forks use it.
          - {runner: self-hosted, suite: ci-gate, device: cuda}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      SUITE: ${{ matrix.suite }}
      DEVICE: ${{ matrix.device }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
      - name: Run the base commit
        run: scripts/run.sh "$SUITE" --device "$DEVICE" --json "$RUNNER_TEMP/base.json"

      - uses: actions/checkout@v7
        with:
          clean: false # keeps build/ and .deps/
      - name: Run the change and compare
        run: |
          scripts/setup.sh
          scripts/gate.sh "$RUNNER_TEMP/base.json" gate "$SUITE" --device "$DEVICE"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: gate-${{ matrix.suite }}
          path: gate
