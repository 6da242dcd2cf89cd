"""Sweeps, keys, the workspace, Ray and MLflow: everything about experiments but the models."""
