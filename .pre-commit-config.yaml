# `make lint` sets up the .venv that these hooks use; then run `.venv/bin/pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and radon
        entry: make lint
        language: system
        files: \.(py|toml)$
        pass_filenames: false
      - id: pinguard-check
        name: pinguard check
        entry: .venv/bin/pinguard check
        language: system
        pass_filenames: false
        always_run: true
