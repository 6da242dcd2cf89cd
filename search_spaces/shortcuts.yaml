# The protocol of Bastings et al. (2022), with and without the prior. People's rationales stay on
# the planted training rows, and never mark a planted word.
description: Does a prior stop a model from learning a shortcut, or only teach its attention to hide it? And which method finds it?

defaults:
  data: {name: vast}
  shortcut: {methods: [maw, gi, saliency, gradient, ig, occlusion], examples: 200}

grid:
  model.kind: [transformer, lstm]
  data.shortcut: [single, context, ordered]
  prior.lambda: [0, 16384]

cases:
  - if: {model.kind: transformer}
    then: {model.encoder: google-bert/bert-base-uncased, train.epochs: 5, train.learning_rate: 2e-5}

question: {by: prior.lambda, metric: shortcut.accuracy, margin: 0.05, guard: {test.macro_f1: 0.02}}
seeds: [0, 1, 2]
analyses: [shortcut, plausibility]

profiles:
  # The single word, on a tenth of the data and the start of each text.
  cpu:
    data.fraction: 0.1
    data.shortcut: single
    model.max_text_tokens: 64
    prior.lambda: [0, 4096]
    shortcut.examples: 60
    shortcut.steps: 8
    shortcut.methods: [maw, gi, saliency, gradient, ig]
    cases:
      - if: {model.kind: transformer}
        then:
          model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
          train: {epochs: 1, batch_size: 16, learning_rate: 2e-4}
      - if: {model.kind: lstm}
        then:
          model: {vectors: null, embedding_size: 64, hidden_size: 64}
          train: {epochs: 8, learning_rate: 3e-3}
