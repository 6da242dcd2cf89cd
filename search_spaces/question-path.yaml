# Bouwman et al. (2021), section 5, raise this and leave it open.
description: Does orthogonalising the question's states, of which only the last is read, do harm?

defaults:
  model: {kind: lstm, variant: orthogonal}
  agreement: {hold_attention: true}

grid:
  data.name: [snli, qqp, babi1, babi2, babi3, cnn]
  model.orthogonal_topic: [true, false]

seeds: [0, 1, 2]
analyses: [conicity, erasure, permutation]

profiles:
  # A task whose questions, unlike bAbI's, do not end in the word that matters.
  cpu: {data.name: vast, model.vectors: null, model.embedding_size: 100, model.hidden_size: 128, train.epochs: 4}
