description: Does the prior work on other encoders than BERT?

defaults:
  data: {name: vast, fraction: 0.25}
  train:
    optimizer: adamw
    learning_rate: 2e-5
    weight_decay: 0.01
    warmup: 0.1
    schedule: linear
    clip_norm: 1.0
    epochs: 10
    patience: 3

grid:
  model.encoder:
    - google-bert/bert-base-uncased
    - distilbert/distilbert-base-uncased
    - FacebookAI/roberta-base
    - FacebookAI/xlm-roberta-base
    - answerdotai/ModernBERT-base
  prior.lambda: [0, 16384, 49152]

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, plausibility, faithfulness]

profiles:
  cpu:
    naopc: {examples: 30, max_words: 8}
    data.fraction: 0.1
    model.encoder: [sentence-transformers/all-MiniLM-L6-v2, intfloat/e5-small-v2]
    prior.lambda: [0, 16384]
    train.epochs: 3
    train.learning_rate: 1e-4
    faithfulness.examples: 100
