# The legible figures of Pieter Bouwman, Yun Li, Rogier van der Weerd and Frank Verhoef's reproduction
# (2021) of Mohankumar et al. (2020). `a/b` is the original's figure and the reproduction's.
# Left out as illegible: CNN's accuracy in Table 1; Tweets and the lengths in Table 2; and all of Table 3
# but the divergence from gradients.
name: bouwman
citation: Bouwman et al. (2021)
sources: [Original, Rerun]

where: {model.kind: lstm}
settings:
  data.fraction: 1
  data.rationale_holdout: 0
  model.attention: tanh
  model.bidirectional: false
  model.orthogonal_topic: true
  model.vectors: fasttext.simple.300d
  model.hidden_size: 256
  model.freeze_embeddings: false
  model.max_text_tokens: null
  model.max_topic_tokens: null
  prior.lambda: 0
  diversity.weight: 0.5
  train.epochs: 8
  train.batch_size: 32
  train.batches: similar_length
  train.optimizer: adam
  train.learning_rate: 1.0e-3
  train.warmup: 0
  train.schedule: constant
  train.clip_norm: null
  train.patience: null
  train.weight_decay: 1.0e-5
  train.amsgrad: true
  train.class_weights: balanced
  train.select_by: roc_auc
  conicity.examples: null
  agreement.examples: null
  agreement.hold_attention: true
  extracted-rationales.examples: null

cases:
  SST: {where: {data.name: sst}, settings: {size.train: 6355, model.min_documents: 1}}
  IMDB: {where: {data.name: imdb}, settings: {size.train: 17200, model.min_documents: 10}}
  Yelp: {where: {data.name: yelp}, settings: {size.train: 345285, model.min_documents: 20}}
  Amazon: {where: {data.name: amazon}, settings: {size.train: 1528080, model.min_documents: 35}}
  20News: {where: {data.name: 20news}, settings: {size.train: 1145, model.min_documents: 2}}
  Tweets: {where: {data.name: tweets}, settings: {size.train: 13938, model.min_documents: 2}}
  SNLI:
    where: {data.name: snli}
    settings:
      <<: &sentence_pairs
        <<: &pairs {train.class_weights: equal, train.select_by: accuracy}
        model.vectors: glove.840B.300d
        train.batch_size: 128
        train.epochs: 25
      size.train: 549367
      model.min_documents: 3
      diversity.weight: 0.1
  QQP:
    where: {data.name: qqp}
    settings:
      <<: *sentence_pairs
      size.train: 327460
      model.min_documents: 5
      model.max_text_tokens: 40
      model.max_topic_tokens: 40
  bAbI 1:
    where: {data.name: babi1}
    settings: &babi
      <<: *pairs
      size.train: 8500
      model.vectors: null
      model.embedding_size: 50
      model.embedding_sd: 1
      model.min_documents: 1
      model.hidden_size: 64
      train.epochs: 100
  bAbI 2:
    where: {data.name: babi2}
    settings: &harder_babi {<<: *babi, model.hidden_size: 128, train.batch_size: 64, train.epochs: 200}
  bAbI 3: {where: {data.name: babi3}, settings: *harder_babi}
  CNN:
    where: {data.name: cnn}
    settings:
      <<: *pairs
      size.train: 380298
      model.min_documents: 8
      diversity.weight: 0.2
      train.batch_size: 90
      train.epochs: 12
  Vanilla: {where: {model.variant: vanilla, diversity.weight: 0, model.attention: tanh}}
  Diversity: {where: {model.variant: diversity, diversity.weight: positive, model.attention: tanh}}
  Orthogonal: {where: {model.variant: orthogonal, diversity.weight: 0, model.attention: tanh}}
  uniform: {where: {model.attention: uniform}}
  last only: {where: {model.attention: last}}

tables:
  - number: 1
    caption: Accuracy (%) and conicity
    remarks: &failed {"bAbI 3, Vanilla": the paper says that this rerun failed}
    columns: {Accuracy: test.accuracy%, Conicity: conicity}
    rows:
      SST, Vanilla:        81.79/80.3  0.68/0.71
      SST, Diversity:      79.95/80.0  0.20/0.19
      SST, Orthogonal:     80.05/77.6  0.28/0.28
      IMDB, Vanilla:       89.49/89.3  0.69/0.60
      IMDB, Diversity:     88.54/87.8  0.08/0.09
      IMDB, Orthogonal:    88.71/88.3  0.18/0.16
      Yelp, Vanilla:       95.60/94.5  0.53/0.54
      Yelp, Diversity:     95.40/93.8  0.06/0.35
      Yelp, Orthogonal:    96.00/94.5  0.18/0.19
      20News, Vanilla:     93.55/90.8  0.77/0.76
      20News, Diversity:   91.03/90.8  0.15/0.14
      20News, Orthogonal:  92.15/91.9  0.23/0.24
      Tweets, Vanilla:     87.02/83.3  0.77/0.78
      Tweets, Diversity:   87.04/85.4  0.24/0.23
      Tweets, Orthogonal:  83.20/83.9  0.27/0.26
      SNLI, Vanilla:       78.23/77.3  0.56/0.59
      SNLI, Diversity:     76.96/74.0  0.12/0.04
      SNLI, Orthogonal:    76.46/76.6  0.27/0.31
      QQP, Vanilla:        78.74/78.4  0.59/0.58
      QQP, Diversity:      78.40/78.2  0.04/0.03
      QQP, Orthogonal:     78.61/78.6  0.33/0.32
      bAbI 1, Vanilla:     99.10/100.0 0.56/0.77
      bAbI 1, Diversity:  100.00/100.0 0.07/0.07
      bAbI 1, Orthogonal:  99.90/99.9  0.22/0.23
      bAbI 2, Vanilla:     40.10/54.4  0.48/0.43
      bAbI 2, Diversity:   40.20/54.6  0.05/0.13
      bAbI 2, Orthogonal:  56.10/59.0  0.21/0.17
      bAbI 3, Vanilla:     47.70/21.1  0.43/0.93
      bAbI 3, Diversity:   50.90/56.3  0.10/0.11
      bAbI 3, Orthogonal:  51.20/57.7  0.12/0.13
      CNN, Vanilla:        n/a         0.45/0.40
      CNN, Diversity:      n/a         0.06/0.38
      CNN, Orthogonal:     n/a         0.07/0.10

  - number: 2
    caption: Attention on the extracted rationales
    note: >-
      The authors gave each variant a generator and a reward of its own; ours are the same for all.
      They measure attention with the rest of the text masked, and we leave the text whole.
    columns: {Share of attention: extracted_rationales.attention}
    rows:
      SST, Vanilla:       0.348/0.74
      SST, Diversity:     0.624/0.55
      SST, Orthogonal:    "0.35"
      IMDB, Vanilla:      0.472/0.97
      IMDB, Diversity:    0.761/0.91
      IMDB, Orthogonal:   "0.92"
      Yelp, Vanilla:      0.438/0.43
      Yelp, Diversity:    0.574/0.27
      Yelp, Orthogonal:   "0.55"
      20News, Vanilla:    0.627/0.62
      20News, Diversity:  0.884/0.94
      20News, Orthogonal: "0.86"

  - number: 3
    caption: Agreement of attention with gradients
    columns: {JS divergence: agreement.js.gradient}
    rows:
      SST, Vanilla:       0.10/0.09
      SST, Diversity:     0.08/0.09
      SST, Orthogonal:    "0.14"
      IMDB, Vanilla:      0.09/0.08
      IMDB, Diversity:    0.09/0.11
      IMDB, Orthogonal:   "0.13"
      Yelp, Vanilla:      0.15/0.12
      Yelp, Diversity:    0.13/0.17
      Yelp, Orthogonal:   "0.16"
      20News, Vanilla:    0.15/0.18
      20News, Diversity:  0.06/0.17
      20News, Orthogonal: "0.17"
      Tweets, Vanilla:    0.08/0.07
      Tweets, Diversity:  0.12/0.09
      Tweets, Orthogonal: "0.18"
      SNLI, Vanilla:      0.11/0.11
      SNLI, Diversity:    0.10/0.11
      SNLI, Orthogonal:   "0.12"
      QQP, Vanilla:       0.15/0.10
      QQP, Diversity:     0.10/0.11
      QQP, Orthogonal:    "0.12"
      bAbI 1, Vanilla:    0.33/0.12
      bAbI 1, Diversity:  0.21/0.23
      bAbI 1, Orthogonal: "0.21"
      bAbI 2, Vanilla:    0.53/0.39
      bAbI 2, Diversity:  0.23/0.40
      bAbI 2, Orthogonal: "0.38"
      bAbI 3, Vanilla:    0.46/0.26
      bAbI 3, Diversity:  0.37/0.36
      bAbI 3, Orthogonal: "0.43"
      CNN, Vanilla:       0.22/0.16
      CNN, Diversity:     0.17/0.34
      CNN, Orthogonal:    "0.39"

  - number: 5
    caption: Attending to the last state alone
    about: [last only]
    columns: {Accuracy: test.accuracy, Conicity: conicity}
    rows:
      SST, Vanilla:                  0.803 0.713
      SST, Vanilla, last only:       0.810 0.763
      SST, Orthogonal:               0.776 0.283
      SST, Orthogonal, last only:    0.583 0.265
      IMDB, Vanilla:                 0.893 0.602
      IMDB, Vanilla, last only:      0.876 0.885
      IMDB, Orthogonal:              0.883 0.163
      IMDB, Orthogonal, last only:   0.784 0.141
      20News, Vanilla:               0.908 0.761
      20News, Vanilla, last only:    0.857 0.831
      20News, Orthogonal:            0.919 0.235
      20News, Orthogonal, last only: 0.583 0.395
      Tweets, Vanilla:               0.833 0.776
      Tweets, Vanilla, last only:    0.782 0.798
      Tweets, Orthogonal:            0.839 0.260
      Tweets, Orthogonal, last only: 0.712 0.330

  - number: 6
    caption: Agreement of attention with LIME
    note: >-
      The rerun keeps the signs of LIME's weights, and shifts them to start at 0 for the divergence.
      Ours are absolute, so the two are not the same measure.
    columns: {Pearson correlation: agreement.pearson.lime, JS divergence: agreement.js.lime}
    rows:
      IMDB, Vanilla:      0.42 0.26
      IMDB, Diversity:    0.42 0.42
      IMDB, Orthogonal:   0.33 0.44
      20News, Vanilla:    0.30 0.22
      20News, Diversity:  0.71 0.45
      20News, Orthogonal: 0.70 0.42
      Tweets, Vanilla:    0.13 0.07
      Tweets, Diversity:  0.43 0.18
      Tweets, Orthogonal: 0.38 0.33
      SNLI, Vanilla:      0.24 0.15
      SNLI, Diversity:    0.23 0.12
      SNLI, Orthogonal:   0.22 0.15
      bAbI 1, Vanilla:    0.69 0.42
      bAbI 1, Diversity:  0.58 0.46
      bAbI 1, Orthogonal: 0.67 0.38

  - number: 7
    caption: The Vanilla LSTM with its attention constrained
    about: [uniform, last only]
    remarks:
      <<: *failed
      Yelp, Vanilla: the paper's Table 1 has 0.945 for the same rerun
    columns: {Accuracy: test.accuracy}
    rows:
      SST, Vanilla:               .818/.803
      SST, Vanilla, uniform:      ".800"
      SST, Vanilla, last only:    ".810"
      IMDB, Vanilla:              .895/.893
      IMDB, Vanilla, uniform:     ".883"
      IMDB, Vanilla, last only:   ".876"
      Yelp, Vanilla:              .956/.949
      Yelp, Vanilla, uniform:     ".950"
      Yelp, Vanilla, last only:   ".949"
      20News, Vanilla:            .936/.908
      20News, Vanilla, uniform:   ".898"
      20News, Vanilla, last only: ".857"
      Tweets, Vanilla:            .870/.833
      Tweets, Vanilla, uniform:   ".833"
      Tweets, Vanilla, last only: ".782"
      SNLI, Vanilla:              .782/.773
      SNLI, Vanilla, uniform:     ".755"
      SNLI, Vanilla, last only:   ".759"
      QQP, Vanilla:               .787/.784
      QQP, Vanilla, uniform:      ".789"
      QQP, Vanilla, last only:    ".792"
      bAbI 1, Vanilla:            .991/1.00
      bAbI 1, Vanilla, uniform:   ".485"
      bAbI 1, Vanilla, last only: ".729"
      bAbI 2, Vanilla:            .401/.544
      bAbI 2, Vanilla, uniform:   ".315"
      bAbI 2, Vanilla, last only: ".441"
      bAbI 3, Vanilla:            .477/.211
      CNN, Vanilla:               .631/.595
      CNN, Vanilla, uniform:      ".424"
      CNN, Vanilla, last only:    ".367"

  - number: 8
    caption: Parameters
    note: >-
      The authors' bAbI models have 36 outputs, and ours one for each answer. The table's
      hyperparameters are the settings that ours are checked against.
    concerns: [data., size., model.]
    columns:
      Words with an embedding: vocabulary
      The document's LSTM: parameters.document
      Decoder: parameters.attention.output
      Without embeddings: parameters.document.question.attention.output
      In all: parameters
    rows:
      SST, Vanilla:    13826 571392  33281  604673  4752473
      IMDB, Vanilla:   12487 571392  33281  604673  4350773
      Yelp, Vanilla:   63328 571392  33281  604673 19603073
      Amazon, Vanilla: 49883 571392  33281  604673 15569573
      20News, Vanilla:  6515 571392  33281  604673  2559173
      Tweets, Vanilla:  6845 571392  33281  604673  2658173
      SNLI, Vanilla:   20981 571392 132099 1274883 13863483
      QQP, Vanilla:    26635 571392 131970 1274754 17093754
      bAbI 1, Vanilla:    24    n/a   9540     n/a    71332
      bAbI 2, Vanilla:    38    n/a  35428     n/a   223548
      bAbI 3, Vanilla:    39    n/a  35428     n/a   223648
      CNN, Vanilla:    70190 571392 207048 1349832 43463832

  - number: 9
    caption: The data
    note: The authors' lengths count a start and an end marker. Ours are of at most 16,384 training rows.
    concerns: [data., model.min_documents]
    columns:
      Training rows: rows.train
      Positive in training (%): positive.train
      Dev rows: rows.dev
      Positive in dev (%): positive.dev
      Test rows: rows.test
      Positive in test (%): positive.test
      Words in a document: words.text
      Words in a question: words.topic
      Vocabulary: vocabulary
    rows:
      SST:       6355  52   821  52   1725  50  21 n/a 13703
      IMDB:     17200  50  4297  49   4356  50 182 n/a 12486
      Yelp:    345285  54  4790  54  26866  54  74 n/a 63304
      Amazon: 1528080  52  4456  52 331774  52  57 n/a 49881
      20News:    1145  50   278  50    357  50 119 n/a  5904
      Tweets:   13938  12  2447  13   4123  12  23 n/a  6841
      SNLI:    549367 n/a  9842 n/a   9824 n/a  16  10 17943
      QQP:     327460  37 36384  37  40430  37  15  15 26172
      bAbI 1:    8500 n/a  1500 n/a   1000 n/a  38   5    20
      bAbI 2:    8500 n/a  1500 n/a   1000 n/a  96   6    34
      bAbI 3:    8500 n/a  1500 n/a   1000 n/a 309   9    34
      CNN:     380298 n/a  3924 n/a   3198 n/a 764  14   n/a

# Its Table 4: what Mohankumar et al. claim of each variant against Vanilla, and what the rerun found.
claims:
  - text: Both variants lose under 3 points of accuracy
    rerun: Yes, except Diversity on CNN
    variants: [Diversity, Orthogonal]
    expects: {test.accuracy: higher}
    than: -0.03
  - text: Both have lower conicity
    rerun: Yes, except Diversity on CNN
    variants: [Diversity, Orthogonal]
    expects: {conicity: lower}
  - text: Both flip after fewer states are erased
    rerun: Yes, on single texts
    variants: [Diversity, Orthogonal]
    expects: {erasure.attention: lower}
  - text: Both are moved more by shuffled attention
    rerun: Yes, on single texts
    variants: [Diversity, Orthogonal]
    expects: {permutation.tvd: higher}
  - text: Diversity attends more to extracted rationales
    rerun: Only on 20News
    data: &single_texts [SST, IMDB, Yelp, Amazon, 20News, Tweets]
    expects: {extracted_rationales.attention: higher}
  - text: Diversity has shorter rationales
    rerun: "Yes"
    data: *single_texts
    expects: {extracted_rationales.length: lower}
  - text: Diversity's attention agrees better with gradients and integrated gradients
    rerun: Mixed
    expects:
      agreement.pearson.gradient: higher
      agreement.pearson.ig: higher
      agreement.js.gradient: lower
      agreement.js.ig: lower
  - text: Diversity attends less to punctuation on Yelp, Amazon and QQP
    rerun: "No"
    data: [Yelp, Amazon, QQP]
    expects: {part_of_speech.attention.PUNCT: lower}
  - text: Diversity attends more to adjectives in sentiment tasks
    rerun: Yes, except on Yelp
    data: [SST, IMDB, Yelp, Amazon]
    expects: {part_of_speech.attention.ADJ: higher}
  - text: People prefer Diversity's attention
    rerun: Not rerun
    expects: {}
