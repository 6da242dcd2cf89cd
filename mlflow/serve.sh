#!/usr/bin/env bash
# MLflow behind its own login. PostgreSQL's PG* variables and AWS's say where the stores are, so
# no password is in an argument, a file or a log.
set -euo pipefail

database=postgresql+psycopg2://mlflow@/mlflow
bucket=${MLFLOW_BUCKET:-mlflow}

export AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=""
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_WORKERS=${MLFLOW_WORKERS:-4}

MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<CONFIG
[mlflow]
database_uri = $database
admin_username = admin
# Sweeps of one name share an experiment, so whoever has an account may write to any.
default_permission = MANAGE
auth_cache_ttl_seconds = 60
CONFIG

python - "$bucket" <<'PYTHON'
import sys
import boto3

s3 = boto3.client("s3")
try:
    s3.head_bucket(Bucket=sys.argv[1])
except s3.exceptions.ClientError:
    s3.create_bucket(Bucket=sys.argv[1])
PYTHON

exec mlflow server --app-name basic-auth --backend-store-uri "$database" \
  --artifacts-destination "s3://$bucket"
