description: Enough seeds for a verdict.
defaults:
  data: {file: posts.jsonl}
  model: {kind: lstm, vectors: null, embedding_size: 4, hidden_size: 4}
  train: {epochs: 2}
grid: {prior.lambda: [0, 64]}
seeds: [0, 1, 2]
