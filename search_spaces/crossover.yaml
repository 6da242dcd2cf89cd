description: Does each paper's penalty work on the other's model, and do the two work together?

grid:
  data.name: [vast, babi1]
  model.kind: [lstm, transformer]
  diversity.weight: [0, 0.5]

# Each LSTM's λ is in the range that `xstance suggest` gives, and was not tuned.
cases:
  - if: {model.kind: lstm}
    then: {model.variant: diversity, prior.lambda: [0, 128]}
  - if: {prior.lambda: 128, data.name: vast}
    then: {prior.lambda: 65536}
  - if: {model.kind: transformer}
    then: {prior.lambda: [0, 49152]}

exclude:
  - {model.kind: transformer, data.name: babi1}

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, plausibility, conicity, faithfulness]

profiles:
  cpu:
    naopc: {examples: 30, max_words: 8}
    faithfulness.examples: 100
    conicity.examples: 300
    cases:
      - if: {model.kind: lstm}
        then: {model.vectors: null, train.epochs: 20}
      - if: {model.kind: lstm, data.name: vast}
        then: {model.embedding_size: 100, model.hidden_size: 128, train.epochs: 4}
      - if: {model.kind: transformer}
        then:
          data.fraction: 0.1
          model.encoder: sentence-transformers/all-MiniLM-L6-v2
          prior.lambda: [0, 16384]
          train.epochs: 3
          train.learning_rate: 1e-4
