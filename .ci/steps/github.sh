#!/usr/bin/env bash
# Installs the tools of test/system/act.test.ts, checks the generated files for drift, and lints every workflow.
set -euo pipefail

tools="${DDP_TOOLS:-$PWD/.tools}/github"
if [ ! -x "$tools/bin/act" ]; then
  # GitHub's runner starts the action with Node 24.
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    act=0.2.87 actionlint=1.7.12 nodejs=24
fi

node scripts/generate.mjs --check

sample=$(mktemp -d)
trap 'rm -rf "$sample"' EXIT
cli="$PWD/dist/cli.js"
touch "$sample/uv.lock"
(cd "$sample" && node "$cli" init --gpu-runner self-hosted,linux >/dev/null)

workflows=(.github/workflows/*.yml examples/workflow.yml "$sample"/.github/workflows/*.yml)
PATH="$tools/bin:$PATH" actionlint "${workflows[@]}"
"$tools/../python/bin/zizmor" --offline --quiet --strict-collection action.yml "${workflows[@]}"
