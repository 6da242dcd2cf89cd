"""Run tasks on Ray. This is the only package that imports it.

`cluster.connect` starts a Ray of the command's own, or joins a cluster, which `joining` and `nodes`
check. `trials` trains each task as a Tune trial, and `analyses` runs its analyses as Ray tasks.
Both call `orchestrator.worker`, and `worker_failures` retries them.
`submission` and `jobs_api` send a whole sweep to a cluster as a Ray job.

Ray reads its network settings when it is imported, so a module that imports Ray at its top is
loaded only after `cluster.connect` has set them.
"""
