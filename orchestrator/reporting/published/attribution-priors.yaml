# The legible figures of Sahil Jayaram and Emily Allaway, "Human Rationales as Attribution Priors for
# Explainable Stance Detection" (2021). Figure 1 prints no values; Table 4 has the areas under its curves.
name: jayaram
citation: Jayaram and Allaway (2021)
sources: [Published]

where: {data.name: vast, model.kind: transformer}
settings:
  data.seed: null
  data.rationale_holdout: 0
  model.encoder: google-bert/bert-base-uncased
  model.encoder_dropout: null
  model.max_text_tokens: 250
  model.max_topic_tokens: 10
  model.dropout: 0.2046
  model.hidden_size: 283
  diversity.weight: 0
  train.epochs: 20
  train.batch_size: 32
  train.batches: shuffled
  train.optimizer: adam
  train.learning_rate: 1.0e-5
  train.warmup: 0
  train.schedule: constant
  train.clip_norm: null
  train.patience: null
  train.weight_decay: 0
  train.amsgrad: false
  train.class_weights: equal
  train.select_by: macro_f1
  size.test: 3006
  rationale-loss.examples: 43
  rationale-loss.hold_attention: false
  faithfulness.examples: null
  faithfulness.hold_attention: false

cases:
  full: {where: {data.fraction: 1}, settings: {size.train: 13438, prior.lambda: 49152}}
  25%: {where: {data.fraction: 0.25}, settings: {size.train: 3801, prior.lambda: 49152}}
  10%: {where: {data.fraction: 0.1}, settings: {size.train: 1788, prior.lambda: 16384}}
  base: {where: {prior.lambda: 0, train.epochs: positive}}
  prior-bin:gold:
    where: &prior {prior.lambda: positive, prior.attribution: maw, prior.loss: mse, prior.budget: null, prior.weights: binary, prior.oracle: gold}
    settings: &layers {prior.layers: all}
  prior-tfidf:gold: {where: {<<: *prior, prior.weights: tfidf}, settings: *layers}
  prior-bin:tfidf: {where: {<<: *prior, prior.oracle: tfidf}, settings: *layers}
  BERT-joint:
    where: {model.kind: bert-joint, prior.lambda: 0, train.epochs: positive}
    settings: &frozen {train.batch_size: 64, train.learning_rate: 1.0e-3}
  TGA Net:
    where: {model.kind: tga-net, prior.lambda: 0, train.epochs: positive}
    settings: {<<: *frozen, model.dropout: 0.35, model.hidden_size: 401, model.clusters: 197, train.epochs: 50}
  λ = 0: {where: {prior.lambda: 0, train.epochs: positive}}
  λ = 16384: {where: {<<: *prior, prior.lambda: 16384}, settings: *layers}
  λ = 32768: {where: {<<: *prior, prior.lambda: 32768}, settings: *layers}
  λ = 49152: {where: {<<: *prior, prior.lambda: 49152}, settings: *layers}
  λ = 65536: {where: {<<: *prior, prior.lambda: 65536}, settings: *layers}

tables:
  - number: 2
    caption: The data
    note: Our topics are counted as the model is given them, in VAST's column topic_str.
    concerns: [data., size.]
    columns:
      Training rows: rows.train
      With a rationale (%): annotated.train
      Training topics: topics.train
      Dev rows: rows.dev
      Dev topics, few-shot: topics.dev.few_shot
      Dev topics, zero-shot: topics.dev.zero_shot
      Test rows: rows.test
      Test rows with a rationale (%): annotated.test
      Test topics, few-shot: topics.test.few_shot
      Test topics, zero-shot: topics.test.zero_shot
    rows:
      full: 13438  3.9 5019 2062 114 383 3006 1.4 159 600
      25%:   3801 13.7 1831 2062 114 383 3006 1.4 159 600
      10%:   1788 29.0  887 2062 114 383 3006 1.4 159 600

  - number: 3
    caption: F1 on the test set
    note: >-
      The paper's Pro and Con may be swapped, since its code prints con first; compare the averages.
      The two ablations are from its section 5.3.
    columns:
      All, pro: test.f1.pro
      All, con: test.f1.con
      All, average: test.macro_f1
      Zero-shot, pro: test.zero_shot.f1.pro
      Zero-shot, con: test.zero_shot.f1.con
      Zero-shot, average: test.zero_shot.macro_f1
      Few-shot, pro: test.few_shot.f1.pro
      Few-shot, con: test.few_shot.f1.con
      Few-shot, average: test.few_shot.macro_f1
    rows:
      full, BERT-joint:      .545 .591 .653 .546 .584 .661 .544 .597 .646
      full, TGA Net:         .573 .590 .665 .554 .585 .666 .589 .595 .663
      full, base:            .643 .581 .692 .632 .563 .692 .652 .597 .691
      full, prior-bin:gold:  .645 .546 .684 .649 .542 .693 .641 .549 .669
      25%, BERT-joint:       .516 .524 .603 .553 .527 .619 .480 .522 .587
      25%, base:             .626 .559 .673 .634 .564 .688 .618 .552 .658
      25%, prior-bin:gold:   .637 .549 .673 .643 .537 .694 .631 .527 .653
      25%, prior-tfidf:gold: n/a  n/a  .661 n/a  n/a  n/a  n/a  n/a  n/a
      25%, prior-bin:tfidf:  n/a  n/a  .655 n/a  n/a  n/a  n/a  n/a  n/a
      10%, BERT-joint:       .450 .469 .370 .491 .478 .372 .422 .448 .366
      10%, base:             .594 .491 .623 .600 .460 .630 .589 .513 .614
      10%, prior-bin:gold:   .579 .526 .630 .596 .522 .650 .562 .529 .609

  - number: 4
    caption: AUC-TP, the areas under the curves of its Figure 1
    note: Our curves are the threshold-performance figures.
    columns: {Random: auc_tp.random, GI: auc_tp.gi, MAW: auc_tp.maw}
    rows:
      25%, base:           .358 .326 .299
      25%, prior-bin:gold: .353 .285 .264

  - number: 8
    caption: Root rationale loss, √(1638.4 · Ω)
    note: >-
      The paper's caption has 16384 for the factor, but its figures fit 1638.4. All divides by every
      test row, annotated or not. Its 0.120 for the prior's MAW at 10% is likely a misprint of 0.107.
    quantity: root_loss
    columns:
      All, MAW: rationale_loss.maw
      All, GI: rationale_loss.gi
      Zero-shot, MAW: rationale_loss.zero_shot.maw
      Zero-shot, GI: rationale_loss.zero_shot.gi
      Few-shot, MAW: rationale_loss.few_shot.maw
      Few-shot, GI: rationale_loss.few_shot.gi
    rows:
      full, base:           .112 .121 .833 .910 .972 1.038
      full, prior-bin:gold: .107 .122 .805 .948 .924 1.067
      25%, base:            .112 .122 .827 .894 .967 1.058
      25%, prior-bin:gold:  .106 .120 .803 .876 .919 1.051
      10%, base:            .113 .119 .831 .877 .977 1.042
      10%, prior-bin:gold:  .120 .120 .805 .917 .933 1.039

  - number: 9
    caption: Root rationale loss, √(1638.4 · Ω), with and without each phenomenon
    note: &derived Where the test file does not mark the phenomena, four are derived and Sarc is left out.
    quantity: root_loss
    columns: &phenomena
      Imp, MAW: rationale_loss.imp.maw
      Imp, GI: rationale_loss.imp.gi
      mlT, MAW: rationale_loss.mlt.maw
      mlT, GI: rationale_loss.mlt.gi
      mlS, MAW: rationale_loss.mls.maw
      mlS, GI: rationale_loss.mls.gi
      Qte, MAW: rationale_loss.qte.maw
      Qte, GI: rationale_loss.qte.gi
      Sarc, MAW: rationale_loss.sarc.maw
      Sarc, GI: rationale_loss.sarc.gi
      Not Imp, MAW: rationale_loss.not_imp.maw
      Not Imp, GI: rationale_loss.not_imp.gi
      Not mlT, MAW: rationale_loss.not_mlt.maw
      Not mlT, GI: rationale_loss.not_mlt.gi
      Not mlS, MAW: rationale_loss.not_mls.maw
      Not mlS, GI: rationale_loss.not_mls.gi
      Not Qte, MAW: rationale_loss.not_qte.maw
      Not Qte, GI: rationale_loss.not_qte.gi
      Not Sarc, MAW: rationale_loss.not_sarc.maw
      Not Sarc, GI: rationale_loss.not_sarc.gi
    rows:
      25%, base:
        .890 .820 1.187 1.049 .938 .841 .818 .758 .909 .831
        .927 .854  .890  .825 .889 .852 .966 .888 .961 .921
      25%, prior-bin:gold:
        .869 .789 1.177 1.035 .917 .807 .800 .732 .888 .793
        .914 .811  .874  .782 .882 .804 .952 .841 .976 .868

  - number: 10
    caption: Dev macro-F1 by λ
    note: The paper ran one seed.
    columns: {Macro-F1: dev.macro_f1}
    rows:
      full, λ = 0: ".726"
      full, λ = 32768: ".712"
      full, λ = 49152: ".726"
      full, λ = 65536: ".711"
      25%, λ = 0: ".710"
      25%, λ = 16384: ".701"
      25%, λ = 32768: ".698"
      25%, λ = 49152: ".712"
      25%, λ = 65536: ".703"
      10%, λ = 0: ".699"
      10%, λ = 16384: ".703"
      10%, λ = 32768: ".702"
      10%, λ = 49152: ".695"

  - number: 11
    caption: Variance of test macro-F1 over seeds (×10⁻⁵)
    note: It is the sample variance.
    variance: true
    columns: {All: test.macro_f1, Zero-shot: test.zero_shot.macro_f1, Few-shot: test.few_shot.macro_f1}
    rows:
      full, base:             6.5   2.2 29.1
      full, prior-bin:gold:  28.0  23.4 31.0
      25%, BERT-joint:       15.9  24.6  8.0
      25%, base:              8.2   6.6 11.2
      25%, prior-bin:gold:   10.2   3.2 20.1
      10%, BERT-joint:       11.4  16.9  7.4
      10%, base:            103.0 120.1 90.1
      10%, prior-bin:gold:    6.9   5.4  4.9

  - number: 12
    caption: Variance over seeds of the root rationale losses of Table 9 (×10⁻⁵)
    note: *derived
    quantity: root_loss
    variance: true
    columns: *phenomena
    rows:
      25%, base:
        5.2  2.5 10.2 5.6 10.2  6.0   7.1  5.0 90.2 30.7
        6.8 19.2  1.0 0.0 11.3  4.6 100.9 90.1  5.6  0.3
      25%, prior-bin:gold:
        0.0  0.0  0.1 1.5  0.0  5.6   0.0  4.0  0.5  3.2
        0.0  2.0  0.0 0.0  0.0 16.9   0.0 40.5  0.0  3.6
