# `make docs` builds the manual into build/site. Any broken link or anchor fails the build.
site_name: striate
site_description: Sparse coding that is fast, certifies its answers and says how sure it is
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from disk
hooks: [tools/manual_pages.py]
watch: [README.md, CHANGELOG.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from a third party
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options:
              returns_multiple_items: false
              # One entry may describe several arguments. tests/test_documentation.py checks them.
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            show_symbol_type_heading: true

# The hook makes index.md of README.md, changelog.md of CHANGELOG.md, and all of reference/.
nav:
  - Home: index.md
  - choosing.md
  - Tutorials:
      - Code photographs: tutorial-vision.md
      - Restore a microscope stack: tutorial-imaging.md
      - Find the events in a recording: tutorial-recordings.md
      - Sparse coding in a learning pipeline: machine-learning.md
  - Coding:
      - guide.md
      - dictionaries.md
      - orientation.md
      - comparison.md
      - problems.md
      - examples.md
  - Restoration:
      - restoration.md
      - deblurring.md
  - Recordings:
      - recordings.md
      - events.md
  - Sparse regression: lista.md
  - In practice:
      - plotting.md
      - cli.md
      - files.md
      - scaling.md
      - sporco.md
      - alphacsc.md
  - Reference:
      - api.md
      - reference/striate.md
      - reference/striate.analysis.md
      - reference/striate.images.md
      - reference/striate.restoration.md
      - reference/striate.nn.md
      - reference/striate.lista.md
      - reference/striate.classification.md
      - reference/commands.md
      - formats.md
      - changelog.md
  - Background:
      - methods.md
      - benchmarks.md
      - reproduce-csc.md
      - reproduce-lista.md
      - reproduce-cifar.md
      - architecture.md
