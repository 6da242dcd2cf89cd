description: Does penalising gradients outside people's rationales make explanations more plausible?

plugins: [right_reasons.py]

defaults:
  data: {name: vast, fraction: 0.1}
  model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
  train: {epochs: 3, learning_rate: 1e-4}

grid:
  rrr.weight: [0, 1]

seeds: [0, 1, 2]
analyses: [plausibility]

profiles:
  quick: {data.name: sample, data.fraction: 1.0, train.batch_size: 16}
