description: Every kind of transformer, with an analysis and an extra test set.
defaults:
  data: {file: posts.jsonl}
  model: {encoder: encoder, hidden_size: 4}
  train: {epochs: 1}
grid: {model.kind: [transformer, bert-joint, tga-net]}
analyses: [rationale-loss]
extra_tests: {others: others.jsonl}
