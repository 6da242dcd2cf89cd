# Bouwman et al. (2021), section 7.
description: Do diversity training and orthogonalisation carry over to a bidirectional LSTM?

defaults:
  model: {kind: lstm}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, 20news, snli, babi1]
  model.variant: [vanilla, diversity, orthogonal]
  model.bidirectional: [false, true]

seeds: [0, 1, 2]
analyses: [conicity, erasure, permutation, agreement]

profiles:
  cpu: {data.name: sst, model.vectors: null}
