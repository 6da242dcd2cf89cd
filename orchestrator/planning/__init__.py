"""Turn a sweep's specs into keys, find what the workspace lacks, and estimate what it costs."""
