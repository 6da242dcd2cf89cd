description: Which attribution should a prior train on, and by which loss?

defaults:
  data: {name: vast, fraction: 0.1}
  model: {encoder: google-bert/bert-base-uncased}

grid:
  prior.attribution: [maw, rollout, gi, ig, eg]
  prior.loss: [mse, mae, kl, order]

# Each λ is in the range that `xstance suggest` gives with MiniLM, and was not tuned.
cases:
  - {if: {prior.attribution: [maw, rollout], prior.loss: mse}, then: {prior.lambda: [0, 16384]}}
  - {if: {prior.attribution: [maw, rollout], prior.loss: mae}, then: {prior.lambda: [0, 1024]}}
  - {if: {prior.attribution: [maw, rollout], prior.loss: kl}, then: {prior.lambda: [0, 8]}}
  - {if: {prior.attribution: [maw, rollout], prior.loss: order}, then: {prior.lambda: [0, 0.125]}}
  - {if: {prior.attribution: gi, prior.loss: mse}, then: {prior.lambda: [0, 4096]}}
  - {if: {prior.attribution: gi, prior.loss: mae}, then: {prior.lambda: [0, 512]}}
  - {if: {prior.attribution: gi, prior.loss: kl}, then: {prior.lambda: [0, 4]}}
  - {if: {prior.attribution: gi, prior.loss: order}, then: {prior.lambda: [0, 0.03125]}}
  - {if: {prior.attribution: [ig, eg], prior.loss: mse}, then: {prior.lambda: [0, 1024]}}
  - {if: {prior.attribution: [ig, eg], prior.loss: mae}, then: {prior.lambda: [0, 128]}}
  - {if: {prior.attribution: [ig, eg], prior.loss: kl}, then: {prior.lambda: [0, 0.0625]}}
  - {if: {prior.attribution: [ig, eg], prior.loss: order}, then: {prior.lambda: [0, 0.03125]}}

seeds: [0, 1, 2]
analyses: [naopc, rationale-loss, plausibility, faithfulness]

profiles:
  # Every attribution with MSE, and every loss with MAW.
  cpu:
    naopc: {examples: 30, max_words: 8}
    model.encoder: sentence-transformers/all-MiniLM-L6-v2
    prior.steps: 2
    train.epochs: 2
    train.learning_rate: 1e-4
    exclude:
      - {prior.attribution: [rollout, gi, ig, eg], prior.loss: [mae, kl, order]}
    rationale-loss.steps: 10
    plausibility.steps: 10
    faithfulness.examples: 100
