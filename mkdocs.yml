site_name: cmde_jax
theme:
  name: readthedocs
extra_css: [tables.css]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            docstring_options:
              warnings: false
              returns_multiple_items: false
nav:
  - Start: index.md
  - Guide: [estimator.md, decisions.md, cli.md, images.md, structured.md, assumptions.md]
  - Method: [method.md, core.md, architecture.md, api.md]
  - Benchmarks: [accuracy.md, performance.md, studies.md, experiments.md, convergence.md]
