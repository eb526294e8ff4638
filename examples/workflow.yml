# Checks the example on every pull request. `ddp-regression init` writes a fuller workflow for your own repository.
name: DDP regression

on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: DDP regression
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read # to check out the code
      pull-requests: write # to list the changed files and to comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: org/ddp-regression@v1 # zizmor: ignore[unpinned-uses]
        with:
          working-directory: examples
          case: ddp_case.py
          paths: examples/src/**
