# Bouwman et al. (2021), Tables 5 and 7, on the data sets that anyone can download.
description: How much does an LSTM lose when its attention is uniform, or on the last state alone?

defaults:
  model: {kind: lstm}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, yelp, 20news, snli, qqp, babi1, babi2, cnn]
  model.variant: [vanilla, orthogonal]
  model.attention: [tanh, uniform, last]

# The cells that neither table has.
exclude:
  - {model.variant: orthogonal, model.attention: uniform}
  - {model.variant: orthogonal, data.name: [yelp, snli, qqp, babi1, babi2, cnn]}

seeds: [0, 1, 2]
analyses: [conicity]

profiles:
  cpu: {data.name: sst, model.vectors: null}
