"""Transformers as classifiers. Each is a template, a backbone and a head, which `model` joins.

`tuned` gives a pretrained backbone a new head or a prompt, `finished` loads a classifier as it is,
and `frozen` and `tga` are the baselines on VAST. `settings` has the steps that they share.
"""
