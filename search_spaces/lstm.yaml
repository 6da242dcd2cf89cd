# Bouwman et al. (2021), Table 1, on the data sets that anyone can download. Every other setting
# is the paper's for each data set. At this size it wants a GPU; the profiles do not.
description: Do diverse hidden states make an LSTM's attention a better explanation, at no cost in accuracy?

defaults:
  model: {kind: lstm}
  agreement: {hold_attention: true}

grid:
  data.name: [sst, imdb, yelp, amazon, 20news, snli, qqp, babi1, babi2, babi3, cnn]
  model.variant: [vanilla, diversity, orthogonal]

question: {by: model.variant, metric: conicity, guard: {test.accuracy: 0.01}}
seeds: [0, 1, 2]
analyses: [conicity, erasure, permutation, agreement, extracted-rationales, part-of-speech]

profiles:
  # The three smallest data sets, with no word vectors to download.
  cpu:
    data.name: [sst, 20news, babi1]
    model.vectors: null

  # Seven data sets in a night on two cores. Training stops once dev no longer improves, and the
  # smallest GloVe stands in for the paper's vectors.
  night:
    data.name: [sst, imdb, 20news, snli, qqp, babi1, babi2]
    agreement.examples: 100
    extracted-rationales.training_examples: 4000
    cases:
      - if: {data.name: [sst, 20news, snli, qqp]}
        then: {model.vectors: glove.6B.50d, train.patience: 4}
      - if: {data.name: imdb}
        then: {model.vectors: glove.6B.50d, train.epochs: 3}
      - if: {data.name: [babi1, babi2]}
        then: {train.patience: 15}

  # A demonstration on the sample that ships with the package.
  quick:
    data.name: sample
    model.vectors: null
    model.embedding_size: 64
    model.hidden_size: 64
    train.batch_size: 16
    train.epochs: 12
    train.learning_rate: 3e-3
    seeds: [0, 1]
    agreement.lime_samples: 100
