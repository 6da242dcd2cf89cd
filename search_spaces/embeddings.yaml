# Bouwman et al. (2021), section 5, doubt that tuning the embeddings is worth its cost.
description: Do the embeddings need tuning, or do frozen word vectors serve as well?

defaults:
  model: {kind: lstm}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, 20news, snli, qqp]
  model.variant: [vanilla, diversity, orthogonal]
  model.freeze_embeddings: [false, true]

seeds: [0, 1, 2]
analyses: [conicity, erasure]

profiles:
  cpu: {data.name: sst, model.vectors: glove.6B.50d}
