# A weight of 0 is the Vanilla LSTM, and shares its trials with the other sweeps.
description: How much conicity does each step of the diversity weight remove, and at what cost?

defaults:
  model: {kind: lstm, variant: diversity}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, 20news, snli, babi1]
  diversity.weight: [0, 0.1, 0.2, 0.5, 1, 2]

seeds: [0, 1, 2]
analyses: [conicity, erasure, permutation]

profiles:
  cpu: {data.name: sst, model.vectors: null, diversity.weight: [0, 0.1, 0.5, 2]}
