# Written by `npm run generate`. Edit the source, not this file.
name: DDP regression
description: Checks that a data-parallel training step on N ranks gives the update of a single-process reference
branding:
  icon: git-merge
  color: orange
inputs:
  case:
    description: Case files or globs, by line or comma
  script:
    description: The command that starts an unmodified training script
  ranks:
    description: "Number of ranks. Default: the GPU count, at least 2"
  device:
    description: auto, cuda or cpu
    default: auto
  backend:
    description: "Backend for cases and scripts: auto, nccl or gloo"
    default: auto
  steps:
    description: "Optimizer steps to compare. Default: 3 for a case, 8 for a script"
  batch-size:
    description: "Global batch of a case. Default: the case's BATCH_SIZE, else 4 × ranks"
  seed:
    description: Seed of a case's batches
    default: "0"
  rtol:
    description: "Relative tolerance on parameters. Default: 1e-5 for float32, wider for narrower types"
  atol:
    description: "Absolute tolerance on parameters. Default: 1e-6 for float32, wider for narrower types"
  accept:
    description: Causes to show without failing; everything else is still checked
  loss-weight:
    description: A script's deliberate factor on its loss
  require-gpu:
    description: Make a skipped GPU check an error
    default: "false"
  require-isolation:
    description: false also runs where the kernel cannot protect your files from subprocesses and native code
    default: "true"
  writable-hosts:
    description: Servers, as host or host:port, that the checked code's HTTP writes may reach
  native-width:
    description: Hidden width of the native step
    default: "8"
  native-depth:
    description: Hidden layers of the native step
    default: "1"
  profile:
    description: Also time this many steps on each rank, and name stragglers
  python:
    description: "Interpreter that has torch. Default: found, else provisioned"
  torch-version:
    description: Version of torch to check with, such as 2.8 or >=2.9
  requirements:
    description: Requirements files or project folders to install, into an environment of our own
  working-directory:
    description: Folder to run in; other paths start there
    default: .
  launcher:
    description: torchrun, mpirun or srun command that starts the ranks
  timeout:
    description: Limit for one check, in seconds or as 90s or 5m
    default: "180"
  report:
    description: Where to write the JSON report
  results:
    description: Folder for the JSON, JUnit and Markdown reports and the ranks' logs
  enabled:
    description: false skips the run as `disabled`
    default: "true"
  paths:
    description: Globs of the training code; a change that touches none is skipped as `no_training_changes`
  comment:
    description: "Pull-request comment: auto (when there is something to fix or to clear), always or never"
    default: auto
  cache:
    description: Keep a provisioned environment in the Actions cache
    default: "true"
  token:
    description: Token for listing the changed files and for the comment
    default: ${{ github.token }}
  comment-key:
    description: Tells this run's comment from those of the job's other matrix legs
    default: ${{ toJSON(matrix) }}
outputs:
  status:
    description: pass, skipped, fail, inconclusive or error
  skip-reason:
    description: Why the run was skipped, such as no_training_changes; empty unless the status is skipped
  report:
    description: Path of the JSON report
  results:
    description: Path of the results folder, for actions/upload-artifact
runs:
  using: node24
  main: dist/action.js
