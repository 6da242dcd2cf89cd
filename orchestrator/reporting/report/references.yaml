# The works that a report cites. `used_by` lists analyses, methods, and settings that are on.
allaway2020zero:
  name: VAST
  used_by: [data.name=vast]
  author: Allaway, Emily and McKeown, Kathleen
  title: "Zero-Shot Stance Detection: A Dataset and Model using Generalized Topic Representations"
  booktitle: Proceedings of EMNLP
  year: 2020
socher2013recursive:
  name: SST
  used_by: [data.name=sst]
  author: Socher, Richard and Perelygin, Alex and Wu, Jean and Chuang, Jason and Manning, Christopher D. and Ng, Andrew and Potts, Christopher
  title: Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank
  booktitle: Proceedings of EMNLP
  year: 2013
maas2011learning:
  name: IMDB
  used_by: [data.name=imdb]
  author: Maas, Andrew L. and Daly, Raymond E. and Pham, Peter T. and Huang, Dan and Ng, Andrew Y. and Potts, Christopher
  title: Learning Word Vectors for Sentiment Analysis
  booktitle: Proceedings of ACL
  year: 2011
zhang2015character:
  name: star-rated reviews
  used_by: [data.name=yelp, data.name=amazon]
  author: Zhang, Xiang and Zhao, Junbo and LeCun, Yann
  title: Character-level Convolutional Networks for Text Classification
  booktitle: Advances in Neural Information Processing Systems
  year: 2015
lang1995newsweeder:
  name: 20 Newsgroups
  used_by: [data.name=20news]
  author: Lang, Ken
  title: "NewsWeeder: Learning to Filter Netnews"
  booktitle: Proceedings of ICML
  year: 1995
nikfarjam2015pharmacovigilance:
  name: tweets on drug reactions
  used_by: [data.name=tweets]
  author: Nikfarjam, Azadeh and Sarker, Abeed and O'Connor, Karen and Ginn, Rachel and Gonzalez, Graciela
  title: "Pharmacovigilance from Social Media: Mining Adverse Drug Reaction Mentions Using Sequence Labeling with Word Embedding Cluster Features"
  journal: Journal of the American Medical Informatics Association
  year: 2015
johnson2016mimic:
  name: MIMIC-III
  used_by: [data.name=anemia, data.name=diabetes]
  author: Johnson, Alistair E. W. and Pollard, Tom J. and Shen, Lu and others
  title: MIMIC-III, a Freely Accessible Critical Care Database
  journal: Scientific Data
  year: 2016
bowman2015large:
  name: SNLI
  used_by: [data.name=snli]
  author: Bowman, Samuel R. and Angeli, Gabor and Potts, Christopher and Manning, Christopher D.
  title: A Large Annotated Corpus for Learning Natural Language Inference
  booktitle: Proceedings of EMNLP
  year: 2015
wang2019glue:
  name: QQP
  used_by: [data.name=qqp]
  author: Wang, Alex and Singh, Amanpreet and Michael, Julian and Hill, Felix and Levy, Omer and Bowman, Samuel R.
  title: "GLUE: A Multi-Task Benchmark and Analysis Platform for Natural Language Understanding"
  booktitle: Proceedings of ICLR
  year: 2019
weston2015towards:
  name: bAbI
  used_by: [data.name=babi1, data.name=babi2, data.name=babi3]
  author: Weston, Jason and Bordes, Antoine and Chopra, Sumit and others
  title: "Towards AI-Complete Question Answering: A Set of Prerequisite Toy Tasks"
  journal: arXiv:1502.05698
  year: 2015
hermann2015teaching:
  name: CNN's news articles
  used_by: [data.name=cnn]
  author: Hermann, Karl Moritz and Kocisky, Tomas and Grefenstette, Edward and others
  title: Teaching Machines to Read and Comprehend
  booktitle: Advances in Neural Information Processing Systems
  year: 2015
devlin2019bert:
  name: BERT
  used_by: [model.encoder=google-bert/bert-base-uncased]
  author: Devlin, Jacob and Chang, Ming-Wei and Lee, Kenton and Toutanova, Kristina
  title: "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding"
  booktitle: Proceedings of NAACL
  year: 2019
hu2022lora:
  name: LoRA
  used_by: [lora.rank]
  author: Hu, Edward J. and Shen, Yelong and Wallis, Phillip and others
  title: "LoRA: Low-Rank Adaptation of Large Language Models"
  booktitle: Proceedings of ICLR
  year: 2022
jayaram2021human:
  name: rationales as attribution priors
  used_by: [prior.lambda, rationale-loss]
  author: Jayaram, Sahil and Allaway, Emily
  title: Human Rationales as Attribution Priors for Explainable Stance Detection
  booktitle: Proceedings of EMNLP
  year: 2021
mohankumar2020towards:
  name: diverse LSTM states and their analyses
  used_by: [conicity, erasure, model.variant=diversity, model.variant=orthogonal]
  author: Mohankumar, Akash Kumar and Nema, Preksha and Narasimhan, Sharan and Khapra, Mitesh M. and Srinivasan, Balaji Vasan and Ravindran, Balaraman
  title: Towards Transparent and Explainable Attention Models
  booktitle: Proceedings of ACL
  year: 2020
sundararajan2017axiomatic:
  name: integrated gradients
  used_by: [method=ig]
  author: Sundararajan, Mukund and Taly, Ankur and Yan, Qiqi
  title: Axiomatic Attribution for Deep Networks
  booktitle: Proceedings of ICML
  year: 2017
erion2021improving:
  name: expected gradients
  used_by: [method=eg]
  author: Erion, Gabriel and Janizek, Joseph D. and Sturmfels, Pascal and Lundberg, Scott M. and Lee, Su-In
  title: Improving Performance of Deep Learning Models with Axiomatic Attribution Priors and Expected Gradients
  journal: Nature Machine Intelligence
  year: 2021
ribeiro2016why:
  name: LIME
  used_by: [method=lime]
  author: Ribeiro, Marco Tulio and Singh, Sameer and Guestrin, Carlos
  title: "``Why Should I Trust You?'': Explaining the Predictions of Any Classifier"
  booktitle: Proceedings of KDD
  year: 2016
abnar2020quantifying:
  name: attention rollout
  used_by: [method=rollout]
  author: Abnar, Samira and Zuidema, Willem
  title: Quantifying Attention Flow in Transformers
  booktitle: Proceedings of ACL
  year: 2020
atanasova2020diagnostic:
  name: AUC-TP
  used_by: [faithfulness]
  author: Atanasova, Pepa and Simonsen, Jakob Grue and Lioma, Christina and Augenstein, Isabelle
  title: A Diagnostic Study of Explainability Techniques for Text Classification
  booktitle: Proceedings of EMNLP
  year: 2020
deyoung2020eraser:
  name: ERASER's metrics
  used_by: [faithfulness, plausibility]
  author: DeYoung, Jay and Jain, Sarthak and Rajani, Nazneen Fatema and Lehman, Eric and Xiong, Caiming and Socher, Richard and Wallace, Byron C.
  title: "ERASER: A Benchmark to Evaluate Rationalized NLP Models"
  booktitle: Proceedings of ACL
  year: 2020
jain2019attention:
  name: tests of attention as an explanation
  used_by: [permutation, agreement]
  author: Jain, Sarthak and Wallace, Byron C.
  title: Attention is not Explanation
  booktitle: Proceedings of NAACL
  year: 2019
sellam2022multiberts:
  name: a bootstrap that all seeds share
  used_by: [verdicts]
  author: Sellam, Thibault and Yadlowsky, Steve and Tenney, Ian and others
  title: "The MultiBERTs: BERT Reproductions for Robustness Analysis"
  booktitle: Proceedings of ICLR
  year: 2022
paszke2019pytorch:
  name: PyTorch
  used_by: [scores]
  author: Paszke, Adam and Gross, Sam and Massa, Francisco and others
  title: "PyTorch: An Imperative Style, High-Performance Deep Learning Library"
  booktitle: Advances in Neural Information Processing Systems
  year: 2019
wolf2020transformers:
  name: transformers
  used_by: [model.encoder]
  author: Wolf, Thomas and Debut, Lysandre and Sanh, Victor and others
  title: "Transformers: State-of-the-Art Natural Language Processing"
  booktitle: Proceedings of EMNLP (System Demonstrations)
  year: 2020
liaw2018tune:
  name: Ray Tune
  used_by: [scores]
  author: Liaw, Richard and Liang, Eric and Nishihara, Robert and Moritz, Philipp and Gonzalez, Joseph E. and Stoica, Ion
  title: "Tune: A Research Platform for Distributed Model Selection and Training"
  journal: arXiv:1807.05118
  year: 2018
edin2025normalized:
  name: normalised AOPC
  used_by: [naopc]
  author: Edin, Joakim and Motzfeldt, Andreas Geert and Christensen, Casper L. and others
  title: "Normalized AOPC: Fixing Misleading Faithfulness Metrics for Feature Attributions Explainability"
  booktitle: Proceedings of ACL
  year: 2025
madsen2024faithfulness:
  name: masked fine-tuning
  used_by: [train.masking]
  author: Madsen, Andreas and Reddy, Siva and Chandar, Sarath
  title: Faithfulness Measurable Masked Language Models
  booktitle: Proceedings of ICML
  year: 2024
bastings2022shortcuts:
  name: planted shortcuts
  used_by: [data.shortcut]
  author: Bastings, Jasmijn and Ebert, Sebastian and Zablotskaia, Polina and Sandholm, Anders and Filippova, Katja
  title: "``Will You Find These Shortcuts?'' A Protocol for Evaluating the Faithfulness of Input Salience Methods for Text Classification"
  booktitle: Proceedings of EMNLP
  year: 2022
ali2022xai:
  name: conservative relevance propagation
  used_by: [method=lrp]
  author: Ali, Ameen and Schnake, Thomas and Eberle, Oliver and others
  title: "XAI for Transformers: Better Explanations through Conservative Propagation"
  booktitle: Proceedings of ICML
  year: 2022
achtibat2024attnlrp:
  name: AttnLRP
  used_by: [method=attnlrp]
  author: Achtibat, Reduan and Hatefi, Sayed Mohammad Vakilzadeh and Dreyer, Maximilian and others
  title: "AttnLRP: Attention-Aware Layer-Wise Relevance Propagation for Transformers"
  booktitle: Proceedings of ICML
  year: 2024
mathew2021hatexplain:
  name: HateXplain
  used_by: [data.name=hatexplain]
  author: Mathew, Binny and Saha, Punyajoy and Yimam, Seid Muhie and Biemann, Chris and Goyal, Pawan and Mukherjee, Animesh
  title: "HateXplain: A Benchmark Dataset for Explainable Hate Speech Detection"
  booktitle: Proceedings of AAAI
  year: 2021
pavlopoulos2021semeval:
  name: Toxic Spans
  used_by: [data.name=toxic-spans]
  author: Pavlopoulos, John and Sorensen, Jeffrey and Laugier, Léo and Androutsopoulos, Ion
  title: "SemEval-2021 Task 5: Toxic Spans Detection"
  booktitle: Proceedings of SemEval
  year: 2021
camburu2018esnli:
  name: e-SNLI
  used_by: [data.name=esnli]
  author: Camburu, Oana-Maria and Rocktäschel, Tim and Lukasiewicz, Thomas and Blunsom, Phil
  title: "e-SNLI: Natural Language Inference with Natural Language Explanations"
  booktitle: Advances in Neural Information Processing Systems
  year: 2018
zaidan2007using:
  name: the Movies rationales
  used_by: [data.name=movies]
  author: Zaidan, Omar and Eisner, Jason and Piatko, Christine
  title: Using "Annotator Rationales" to Improve Machine Learning for Text Categorization
  booktitle: Proceedings of NAACL-HLT
  year: 2007
borkan2019nuanced:
  name: the AUCs of unintended bias
  used_by: [bias]
  author: Borkan, Daniel and Dixon, Lucas and Sorensen, Jeffrey and Thain, Nithum and Vasserman, Lucy
  title: Nuanced Metrics for Measuring Unintended Bias with Real Data for Text Classification
  booktitle: Companion Proceedings of the World Wide Web Conference
  year: 2019
