description: A search.
defaults:
  data: {file: posts.jsonl}
  model: {kind: lstm, variant: orthogonal, vectors: null, embedding_size: 4, hidden_size: 4}
  train: {epochs: 2}
ranges: {train.learning_rate: {low: 0.001, high: 0.1, log: true}}
search: {trials: 2, confirm: 1}
