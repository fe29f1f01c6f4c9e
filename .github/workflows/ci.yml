name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [verify, test, prove]
        python: ["3.12"]
        include:
          - {target: test, python: "3.14"}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Get Apalache's release
        if: matrix.target == 'prove'
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download v0.62.1 --repo apalache-mc/apalache --pattern apalache-0.62.1.tgz
          mkdir apalache
          tar --extract --file apalache-0.62.1.tgz --directory apalache --strip-components 1
          echo "$PWD/apalache/bin" >> "$GITHUB_PATH"
      - run: make ${{ matrix.target }}
