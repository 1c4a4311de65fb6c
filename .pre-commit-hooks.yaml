- id: strictmocks-check-bugs
  name: known bugs still fit the code
  description: Checks the anchors of the bug files in mutation/. Runs no tests.
  entry: strictmocks mutate --check
  language: python
  pass_filenames: false
  always_run: true

- id: strictmocks-lint
  name: strictmocks lint
  description: Finds queue bugs in Python, TypeScript and JavaScript.
  entry: strictmocks lint
  language: python
  types_or: [python, ts, tsx, javascript, jsx]
  # An id is often built in one file and enqueued in another, so it reads the whole project.
  pass_filenames: false
  # The lint-js extra, which a hook cannot ask for by name.
  additional_dependencies:
    - tree-sitter>=0.25
    - tree-sitter-javascript>=0.25
    - tree-sitter-typescript>=0.23.2
