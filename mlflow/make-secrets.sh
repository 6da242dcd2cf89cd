#!/usr/bin/env bash
# Writes random passwords to .env, for compose.yaml. Git ignores that file.
set -euo pipefail
cd "$(dirname "$0")"

if [[ -e .env ]]; then
  echo "$PWD/.env exists, and the stores may depend on it: nothing was changed." >&2
  exit 1
fi

umask 077
for name in MLFLOW_AUTH_ADMIN_PASSWORD MLFLOW_FLASK_SERVER_SECRET_KEY POSTGRES_PASSWORD S3_SECRET_KEY; do
  echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "Wrote $PWD/.env. Log in as admin, with its MLFLOW_AUTH_ADMIN_PASSWORD."
