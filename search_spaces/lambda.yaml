# Jayaram and Allaway (2021), Table 10. At this size it wants a GPU; the profiles do not.
description: How strongly should human rationales steer attention, and does it matter more when data is scarce?

defaults:
  data: {name: vast}
  model: {kind: transformer, encoder: google-bert/bert-base-uncased}
  prior: {attribution: maw, loss: mse, weights: binary, oracle: gold}
  train: {epochs: 20, batch_size: 32, learning_rate: 1e-5}

grid:
  prior.lambda: [0, 16384, 32768, 49152, 65536]
  data.fraction: [1.0, 0.25, 0.1]

# The two cells that the paper did not run.
exclude:
  - {prior.lambda: 16384, data.fraction: 1.0}
  - {prior.lambda: 65536, data.fraction: 0.1}

question: {by: prior.lambda, metric: rationale_loss.maw, guard: {test.macro_f1: 0.01}}
seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, faithfulness]

profiles:
  # Real data, at a size that a laptop can finish.
  cpu:
    naopc: {examples: 30, max_words: 8}
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train.epochs: 3
    train.learning_rate: 1e-4
    faithfulness.examples: 300

  # A demonstration on the sample that ships with the package.
  quick:
    naopc: {examples: 10, max_words: 6}
    data.name: sample
    data.fraction: 1.0
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    # Ω grows as texts get shorter, so the same effect takes a smaller λ than on VAST.
    prior.lambda: [0, 1024]
    exclude: []
    train.epochs: 3
    train.batch_size: 16
    train.learning_rate: 2e-4
    faithfulness.examples: 50
