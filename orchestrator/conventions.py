"""Defaults, exit statuses and names that several layers share. It imports nothing, to be quick."""

DEFAULT_WORKSPACE = "runs"
WORKSPACE_VARIABLE = "XSTANCE_WORKSPACE"
FOLDER_VARIABLE = "XSTANCE_SWEEP_FOLDER"  # what the paths of a sweep from Python are relative to
UI_HOST, UI_PORT = "127.0.0.1", 5000
RAY_JOB_FOLDER = "runtime_resources"  # Ray unpacks a job's working directory under it

FAILED = 1
BAD_INPUT = 2
