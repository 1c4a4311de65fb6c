name: Known bugs

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  mutation:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      # Install the project editable, with whatever its tests need, strictmocks included.
      - run: |
          python -m pip install --upgrade pip
          python -m pip install --group test --editable '.[bullmq,rq,hypothesis,postgres,lint-js,mutmut]'
      - run: >-
          strictmocks mutate --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          --html known-bugs.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: known-bugs-${{ matrix.shard }}
          path: known-bugs.html
