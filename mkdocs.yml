# The manual as a site. Zensical, the successor of Material for MkDocs, builds it: make docs
site_name: xstance
site_description: Does this way of training make a model's explanations better, and is the difference real?
exclude_docs: |
  *.py
  __pycache__/

theme:
  font: false  # it would come from Google
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Start: [README.md, tutorial.md, concepts.md]
  - How-to guides:
      - Bring your own work:
          - how-to/test-your-own-idea.md
          - how-to/audit-a-classifier.md
          - how-to/use-your-own-data.md
          - how-to/work-in-a-notebook.md
      - Design an experiment:
          - how-to/write-a-sweep.md
          - how-to/search-a-range.md
          - how-to/use-a-published-data-set.md
          - how-to/choose-a-model.md
          - how-to/train-with-a-prior.md
      - Judge it:
          - how-to/get-a-verdict.md
          - how-to/test-on-other-data.md
          - how-to/plant-a-shortcut.md
      - Ask people:
          - how-to/collect-rationales.md
          - how-to/run-a-rating-study.md
      - Show the results:
          - how-to/write-a-report.md
          - how-to/share-a-bundle.md
          - how-to/browse-in-mlflow.md
          - how-to/explain-and-export.md
      - Scale up:
          - how-to/run-on-gpus.md
          - how-to/run-on-a-cluster.md
          - how-to/deploy-a-cluster.md
          - how-to/recover-from-a-fault.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/analyses.md
      - reference/attribution-methods.md
      - reference/data-sets.md
      - reference/sweeps.md
      - reference/data-files.md
      - reference/output.md
      - reference/workspace.md
      - reference/models.md
      - reference/statistics.md
  - The project: [results.md, performance.md, architecture.md]
