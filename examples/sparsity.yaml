description: Is the attention of a Diversity or Orthogonal LSTM sparser than that of a plain one?

plugins: [sparsity.py]

defaults:
  data: {name: sst}
  model: {kind: lstm, vectors: null}

grid:
  model.variant: [vanilla, diversity, orthogonal]

seeds: [0, 1, 2]
analyses: [sparsity]

profiles:
  quick: {data.name: sample, model.hidden_size: 64, train.batch_size: 16, train.learning_rate: 3e-3}
