# Jayaram and Allaway (2021), Table 3.
description: What does the prior cost in accuracy as training data runs out, beside the frozen baselines?

defaults:
  data: {name: vast}
  model: {encoder: google-bert/bert-base-uncased}

grid:
  data.fraction: [1.0, 0.25, 0.1]
  model.kind: [transformer, bert-joint, tga-net]

# The λ that the paper chose for each amount of data.
cases:
  - if: {model.kind: transformer}
    then: {prior.lambda: [0, 49152]}
  - if: {prior.lambda: 49152, data.fraction: 0.1}
    then: {prior.lambda: 16384}

# The paper has TGA Net on the full data alone.
exclude:
  - {model.kind: tga-net, data.fraction: [0.25, 0.1]}

seeds: [0, 1, 2]
analyses: [rationale-loss]

profiles:
  cpu:
    data.fraction: [0.25, 0.1]
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    exclude: []
    cases:
      - if: {model.kind: transformer}
        then: {train.epochs: 3, train.learning_rate: 1e-4}
