name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # .ci/run installs Debian's packages, adds users and makes namespaces, so it runs as root in
    # Debian and not as the runner's user. Supervisors detach themselves and need an init.
    container:
      image: rust:1.95-bookworm
      options: --init --privileged
    defaults:
      run:
        shell: bash
    env:
      XDG_CACHE_HOME: /var/cache/ci
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The Azkaban and Oozie corpus is not ours to ship. A repository that has its own copy names
      # it in the variable CORPUS_REPOSITORY. Without one, or its token, those tests are left out.
      - id: corpus
        if: vars.CORPUS_REPOSITORY != '' && !github.event.pull_request.head.repo.fork
        uses: actions/checkout@v5
        with:
          repository: ${{ vars.CORPUS_REPOSITORY }}
          token: ${{ secrets.CORPUS_TOKEN || github.token }}
          persist-credentials: false
          path: corpus
      - if: steps.corpus.outcome == 'success'
        run: |
          mv corpus /opt/corpus
          echo MILLRACE_CORPUS=/opt/corpus >>"$GITHUB_ENV"
      - if: steps.corpus.outcome == 'skipped'
        run: |
          echo '::warning::There is no corpus, so the tests that read it are left out.'
          echo MILLRACE_CORPUS=none >>"$GITHUB_ENV"

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -y -qq python3-venv

      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            /var/cache/ci/millrace-ci/target
          key: build-${{ hashFiles('Cargo.lock') }}
          restore-keys: build-

      - run: .ci/run
