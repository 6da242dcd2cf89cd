description: Is it what people know that helps, or would any target that smooths attention do?

defaults:
  data: {name: vast, fraction: 0.25}
  model: {encoder: google-bert/bert-base-uncased}

grid:
  prior.oracle: [gold, shuffled, uniform]
  prior.lambda: [0, 49152]

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, plausibility, faithfulness]

profiles:
  cpu:
    naopc: {examples: 30, max_words: 8}
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train.epochs: 3
    train.learning_rate: 1e-4
    prior.lambda: [0, 16384]
    faithfulness.examples: 300
