description: How many annotated examples does the prior take?

defaults:
  data: {name: vast, fraction: 0.25}
  model: {encoder: google-bert/bert-base-uncased}
  prior: {lambda: 49152}

# Each subset lies inside the next. The rows that are trained on stay the same.
grid:
  prior.budget: [0, 16, 32, 64, 128, 256, 519]

seeds: [0, 1, 2]
analyses: [rationale-loss, plausibility]

profiles:
  cpu:
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train.epochs: 3
    train.learning_rate: 1e-4
    prior.lambda: 16384
    prior.budget: [0, 32, 128, 519]
