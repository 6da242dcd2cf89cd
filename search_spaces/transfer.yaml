description: Do an LSTM's accuracy and explanations hold up on reviews of another kind?

defaults:
  data: {name: sst}
  model: {kind: lstm}

grid:
  model.variant: [vanilla, diversity, orthogonal]

extra_tests: {imdb: imdb, yelp: yelp, amazon: amazon}

seeds: [0, 1, 2]
analyses: [conicity, erasure]

profiles:
  cpu:
    model.vectors: null
    extra_tests: {yelp: null, amazon: null}
    conicity.examples: 500
    erasure.examples: 500
