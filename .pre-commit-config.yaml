# The quick linters, in the versions that CI uses. Run scripts/setup.sh --tests, and then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: format, style and types
        entry: scripts/lint.sh --quick
        language: system
        pass_filenames: false
