site_name: keras_attnmem
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            filters: ["!^_", "!^(build|call|compute_.*|get_config|from_config|file_options)$"]
            inherited_members: true
            merge_init_into_class: true
            docstring_options:
              # A task's settings are keywords, and Keras layers list their call's arguments.
              warn_unknown_params: false
              warn_missing_types: false
nav:
  - Tutorial: index.md
  - Layers: [layers.md, which-layer.md, delta-net.md, memory.md, streaming.md, own-layers.md]
  - Tasks:
      - question-answering.md
      - documents.md
      - translation.md
      - responder.md
      - dialog.md
      - language-models.md
      - algorithms.md
  - Running:
      - files.md
      - document-files.md
      - pretrained.md
      - training.md
      - declining.md
      - commands.md
      - pictures.md
      - serving.md
      - datasets.md
      - distributed.md
      - formats.md
  - results.md
  - migrating.md
  - api.md
  - architecture.md
  - contributing.md
