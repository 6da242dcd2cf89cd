"""Test whether differences between settings are significant. Nothing here imports PyTorch."""
