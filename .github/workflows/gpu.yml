name: GPU

on:
  workflow_dispatch:
    inputs:
      runner:
        description: Label of a Linux runner with one or more NVIDIA GPUs
        type: string
        required: true
      python:
        description: A Python on that runner that has torch. Left empty, torch is installed for the job
        type: string
      torch:
        description: The torch to install. Its CUDA must suit the runner's driver
        type: string
        default: torch

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ inputs.runner }}

jobs:
  gpu:
    name: Every GPU path
    runs-on: ${{ inputs.runner }} # zizmor: ignore[self-hosted-runner] Only a maintainer can start this workflow.
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      GIVEN_PYTHON: ${{ inputs.python }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0
        with:
          node-version: 26
          package-manager-cache: false
      - name: Install torch
        if: inputs.python == ''
        env:
          TORCH: ${{ inputs.torch }}
        run: |
          python3 -m venv "$RUNNER_TEMP/python"
          "$RUNNER_TEMP/python/bin/pip" install --quiet "$TORCH" numpy
      - name: Test
        run: DDP_TEST_PYTHON="${GIVEN_PYTHON:-$RUNNER_TEMP/python/bin/python}" npm run test:gpu
