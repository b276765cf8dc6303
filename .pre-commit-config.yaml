# The hooks use the versions in .venv, which `make lint` installs, so they match CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types_or: [python, pyi]
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: unsupported
        files: ^src/
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: unsupported
        files: ^src/
        pass_filenames: false
