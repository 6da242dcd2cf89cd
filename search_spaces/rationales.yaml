# Supervised attention as in Mathew et al. (2021): six heads of the last layer, from [CLS]. Each model
# is also tested on the other data set, as Joshi et al. (2022) advise. The texts are offensive.
description: Does supervising attention make it more plausible and more faithful, and does it help out of domain?

defaults:
  model: {encoder: google-bert/bert-base-uncased, pooling: first, max_text_tokens: 126}
  prior: {attribution: pooled, heads: 1-6, each_head: true, loss: kl}
  train: {epochs: 5, batch_size: 16, learning_rate: 2e-5, class_weights: balanced}
  plausibility: {methods: [pooled, gi]}
  naopc: {methods: [pooled, gi]}

grid:
  data.name: [hatexplain, toxic-spans]
  prior.oracle: [gold, shuffled]
  prior.lambda: [0, 1]

cases:
  - if: {data.name: hatexplain}
    then:
      data.labels: {hatespeech: toxic, offensive: toxic, normal: non-toxic}

extra_tests:
  toxic-spans: {name: toxic-spans, trained_on: hatexplain}
  hatexplain:
    name: hatexplain
    trained_on: toxic-spans
    labels: {hatespeech: toxic, offensive: toxic, normal: non-toxic}

question:
  by: prior.lambda
  metric: plausibility.average_precision.pooled
  guard: {test.macro_f1: 0.02}
  seeds: 5
seeds: [0, 1, 2, 3, 4]
analyses: [plausibility, naopc, bias]

profiles:
  # One pass over a part of each training set. The test sets stay whole.
  cpu:
    data.rows: 2400
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    train: {epochs: 1, learning_rate: 1e-4, warmup: 0.1, schedule: linear}
    naopc: {methods: [pooled], examples: 80, max_words: 8, exact_words: 6, beam: 2}
    extra_tests: {toxic-spans: {analyses: []}, hatexplain: {analyses: []}}
    question.seeds: 4
    seeds: [0, 1, 2, 3]
