"""Data, models, training and analyses: plain functions that know nothing of Ray or MLflow."""
