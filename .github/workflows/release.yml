# Builds and checks the wheels and the source archive. A version tag also publishes them on PyPI,
# where this workflow must be registered as a trusted publisher.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      # cibuildwheel copies the checkout into its container, where micromamba installs GCC 16.
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ github.workspace }}/micromamba
          init-shell: none
      - run: pipx run 'cibuildwheel~=4.4' --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: dist

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: [wheels, source]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
