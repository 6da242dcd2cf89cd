# Where the grid of `lambda` is too dear. Optuna draws the points, ASHA stops the weak ones, and the
# best are then trained on every seed, beside the model with no prior.
description: Which λ and learning rate are best on dev, and do they hold up across seeds?

defaults:
  data: {name: vast}
  model: {kind: transformer, encoder: google-bert/bert-base-uncased}
  prior: {attribution: maw, loss: mse, weights: binary, oracle: gold}
  train: {epochs: 20, batch_size: 32, learning_rate: 1e-5}

ranges:
  prior.lambda: {low: 2048, high: 131072, log: true}
  train.learning_rate: {low: 5e-6, high: 5e-5, log: true}

search:
  metric: dev.macro_f1
  trials: 24
  grace_epochs: 2
  confirm: 2
  baseline: {prior.lambda: 0}

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, faithfulness]

profiles:
  # Real data, at a size that a laptop can finish. Its baseline is that of `lambda --profile cpu`.
  cpu:
    naopc: {examples: 30, max_words: 8}
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train: {epochs: 3, learning_rate: 1e-4}
    search: {trials: 8, parallel: 2, grace_epochs: 1, confirm: 1}
    faithfulness.examples: 300

  # A demonstration on the sample that ships with the package.
  quick:
    naopc: {examples: 10, max_words: 6}
    data.name: sample
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    prior.lambda: {low: 64, high: 16384, log: true}
    train: {epochs: 3, batch_size: 16, learning_rate: 2e-4}
    search: {trials: 6, parallel: 2, grace_epochs: 1, confirm: 1}
    seeds: [0, 1]
    faithfulness.examples: 50
