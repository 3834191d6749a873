site_name: striate
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
extra_css: [tables.css]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Getting started:
      - installation.md
      - index.md
      - tutorials/hub-model.md
      - tutorials/own-network.md
      - tutorials/own-recordings.md
      - glossary.md
  - Your model:
      - models.md
      - activations.md
      - layers.md
      - training.md
  - Your data:
      - recordings.md
      - encoding.md
      - datasets.md
  - Benchmarks:
      - leaderboard.md
      - benchmarks.md
      - behavior.md
      - robustness.md
      - filters.md
      - physiology.md
  - Publishing:
      - comparing.md
      - citing.md
      - submitting.md
  - Included models:
      - zoo.md
      - flagships.md
      - results.md
  - Reference:
      - cli.md
      - python.md
      - gallery.md
      - brainscore.md
      - validation.md
      - speed.md
      - architecture.md
  - Studies:
      - studies/flagships.md
      - studies/resolution.md
      - studies/divnorm.md
      - studies/divnorm-questions.md
      - studies/complex-cells.md
