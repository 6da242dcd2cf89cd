description: Does a penalty that sharpens attention give better explanations, at no cost in F1?

plugins: [idea.py]

defaults:
  # The sample ships with xstance. For your own rows, write data: {file: rows.csv}.
  data: {name: sample}
  # For a transformer, write model: {encoder: sentence-transformers/all-MiniLM-L6-v2},
  # and a learning rate of 1e-4.
  model: {kind: lstm, vectors: null, embedding_size: 64, hidden_size: 64}
  train: {epochs: 12, batch_size: 16, learning_rate: 3e-3}
  faithfulness: {methods: [maw, norm]}

# The first value is the baseline.
grid:
  sharp.weight: [0, 1.5]

seeds: [0, 1, 2, 3, 4]
analyses: [focus, faithfulness]
