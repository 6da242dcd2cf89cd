"""Defaults, exit statuses and names that several layers share. It imports nothing, to be quick."""

DEFAULT_WORKSPACE = "runs"
WORKSPACE_VARIABLE = "XSTANCE_WORKSPACE"
UI_HOST, UI_PORT = "127.0.0.1", 5000
RAY_JOB_FOLDER = "runtime_resources"  # Ray unpacks a job's working directory under it

FAILED = 1
BAD_INPUT = 2
