site_name: steadfit
site_description: Fit curves and shapes to noisy data, with no threshold.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
nav:
  - Start:
      - index.md
      - gallery.md
      - coming-from.md
  - Guides:
      - guides/calibration.md
      - guides/dose-response.md
      - guides/peaks.md
      - guides/global-fit.md
      - guides/scan.md
      - guides/gauging.md
      - inspection.md
  - Fitting:
      - methods.md
      - curves.md
      - shapes.md
      - penalties.md
      - results.md
      - own-shape.md
  - Finding:
      - detection.md
      - images.md
  - Data:
      - files.md
      - command-line.md
      - scale.md
      - installing.md
  - Reference:
      - api.md
      - mathematics.md
      - architecture.md
  - Accuracy and speed:
      - performance.md
      - performance/auto.md
      - performance/core.md
      - performance/linear.md
      - performance/curves.md
      - performance/laboratory.md
      - performance/shapes.md
      - performance/shape-methods.md
      - performance/inspection.md
      - performance/detection.md
      - performance/images.md
      - performance/scale.md
      - performance/command-line.md
