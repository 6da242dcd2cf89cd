"""Turning what the workspace holds into summaries for people and scripts."""
