name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # .ci/apidiff compares with the first release
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, go: "1.26"}
          - {os: windows-latest, go: "1.26"}
          - {os: ubuntu-latest, go: "1.23"} # the lowest that go.mod allows
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: ${{ matrix.go }}
      - run: go test ./...
