"""Sweeps, keys, the workspace, Ray and MLflow: everything about experiments but the models."""

__version__ = "0.1.0"
