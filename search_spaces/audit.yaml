# What `xstance audit MODEL... --data FILE|NAME` runs, with its own models and data.
description: How well does a finished classifier do, and which attribution method explains it best?

defaults:
  data: {name: sst}
  model: {kind: classifier}
  train: {epochs: 0}
  faithfulness: {examples: 200}
  plausibility: {examples: 200}

grid:
  model.encoder: [distilbert/distilbert-base-uncased-finetuned-sst-2-english]

analyses: [faithfulness, plausibility]
