"""What the commands and the Python functions agree on. It imports nothing, to be quick."""

DEFAULT_WORKSPACE = "runs"
WORKSPACE_VARIABLE = "XSTANCE_WORKSPACE"
UI_HOST, UI_PORT = "127.0.0.1", 5000

FAILED = 1
BAD_INPUT = 2
