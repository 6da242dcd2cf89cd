# Jayaram and Allaway (2021), section 5.3: prior-tfidf:gold and prior-bin:tfidf, beside
# prior-bin:gold and the base model.
description: Does the prior need people's rationales, or would tf-idf do as its weights or its target?

defaults:
  data: {name: vast, fraction: 0.25}
  model: {encoder: google-bert/bert-base-uncased}

grid:
  prior.weights: [binary, tfidf]
  prior.oracle: [gold, tfidf]
  prior.lambda: [0, 49152]

exclude:
  - {prior.weights: tfidf, prior.oracle: tfidf}

seeds: [0, 1, 2]
analyses: [rationale-loss]

profiles:
  cpu:
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train.epochs: 3
    train.learning_rate: 1e-4
    prior.lambda: [0, 16384]
