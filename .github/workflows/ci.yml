name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The package step clones this checkout, and the semver step reads the released commit.
          fetch-depth: 0
      - run: rustup toolchain install 1.95.0 --component clippy,rustfmt && rustup default 1.95.0
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: .ci/run advisories
