# Three settings: the prompt alone, LoRA, and LoRA with the prior on attention.
description: Does a prior on a decoder's attention make it more plausible than LoRA alone, and what does tuning add to a prompt?

defaults:
  data: {name: vast}
  model:
    encoder: Qwen/Qwen2.5-1.5B-Instruct
    prompt: |-
      Topic: {topic}
      Comment: {text}
      Is the comment in favour of the topic? Answer Yes, No or Neither.
    answers: {pro: "Yes", con: "No", neutral: Neither}
  lora: {rank: 8}
  train: {batch_size: 16, learning_rate: 2e-4}

grid:
  train.epochs: [3, 0]
  prior.lambda: [0, 256]

exclude:
  - {train.epochs: 0, prior.lambda: 256}

question: {by: prior.lambda, metric: plausibility.average_precision.maw, guard: {test.macro_f1: 0.02}}
seeds: [0, 1, 2]
analyses: [naopc, plausibility, faithfulness]

profiles:
  # A small decoder, on a tenth of the data and the start of each text.
  cpu:
    naopc: {examples: 10, max_words: 6}
    data.fraction: 0.1
    model.encoder: HuggingFaceTB/SmolLM2-135M-Instruct
    model.max_text_tokens: 96
    train.epochs: [1, 0]
    train.learning_rate: 5e-4
    faithfulness.examples: 50
