"""Present a workspace's results as sentences, tables, figures and pages."""
