name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Lint, build and test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0
        with:
          node-version: 26
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3.2.1
        with:
          init-shell: none
      - run: .ci/run

  action:
    name: The action passes the example and fails its bug
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - id: correct
        uses: ./ # zizmor: ignore[self-repository] act does not know that syntax.
        with:
          working-directory: examples
          case: ddp_case.py
          comment: never
      - name: Drop the division by the number of microbatches
        run: sed -i 's|loss / MICROBATCHES|loss|' examples/src/training.py
      - id: broken
        uses: ./ # zizmor: ignore[self-repository] act does not know that syntax.
        continue-on-error: true
        with:
          working-directory: examples
          case: ddp_case.py
          comment: never
      - name: Expect a pass, then gradient_scale
        env:
          STATUSES: ${{ steps.correct.outputs.status }} ${{ steps.broken.outputs.status }} ${{ steps.broken.outcome }}
          REPORT: ${{ steps.broken.outputs.report }}
        run: |
          test "$STATUSES" = "pass fail failure"
          grep -q '"cause": "gradient_scale"' "$REPORT"
