description: Does spreading attention by its entropy (EAR) change what a transformer relies on?

plugins: [entropy.py, sparsity.py]

defaults:
  data: {name: vast, fraction: 0.1}
  model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
  train: {epochs: 3, learning_rate: 1e-4}
  faithfulness: {examples: 300}

# 0.01 is the weight in the paper.
grid:
  ear.weight: [0, 0.01]

seeds: [0, 1, 2]
analyses: [sparsity, faithfulness]

profiles:
  quick: {data.name: sample, data.fraction: 1.0, train.batch_size: 16, faithfulness.examples: 50}
