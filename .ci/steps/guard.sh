#!/usr/bin/env bash
# Installs the libraries that save and upload, for the write guard's system tests. It uses the uv of .ci/run.
set -euo pipefail

tools=${DDP_TOOLS:-.tools}

# torch comes from the tests' own interpreter.
echo torch >"$tools/without-torch.txt"
"$tools/uv/bin/uv" pip install --quiet --system-certs --compile-bytecode --python "${DDP_TEST_PYTHON:-python3}" \
  --target "$tools/guard-libraries" --excludes "$tools/without-torch.txt" \
  transformers accelerate lightning wandb mlflow-skinny requests httpx aiohttp fsspec s3fs boto3 pyftpdlib
