# Bouwman et al. (2021), section 7.
description: Do diversity training and orthogonalisation carry over to a bidirectional LSTM?

defaults:
  model: {kind: lstm}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, 20news, snli, babi1]
  model.bidirectional: [false, true]
  model.variant: [vanilla, diversity, orthogonal]  # last, so that the verdicts compare these

seeds: [0, 1, 2]
analyses: [conicity, erasure, permutation, agreement]

profiles:
  cpu: {data.name: sst, model.vectors: null}
