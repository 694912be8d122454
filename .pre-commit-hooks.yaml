- id: pinguard-check
  name: pinguard check
  description: Checks pins.toml, derived pins, source rules and required ancestors, as staged.
  entry: pinguard check
  language: python
  # A changed pin or rule bears on files that the commit does not touch.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: "3.2.0"
