# The frozen baselines of Jayaram and Allaway (2021), Table 3, and the untuned model of their Figure 1.
description: How far does a stance model get with its encoder frozen, or with no training at all?

defaults:
  data: {name: vast}
  model: {encoder: google-bert/bert-base-uncased}

grid:
  model.kind: [bert-joint, tga-net, transformer]

cases:
  - if: {model.kind: transformer}
    then: {train.epochs: 0}

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, faithfulness]

profiles:
  cpu:
    naopc: {examples: 30, max_words: 8}
    data.fraction: 0.1
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    faithfulness.examples: 100
