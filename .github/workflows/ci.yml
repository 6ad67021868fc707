name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  workspace:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add rustfmt clippy
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask setup --tools
      - run: cargo xtask lint
      - run: "cargo xtask test --no-skips -- --skip legs::"

  backend:
    strategy:
      fail-fast: false
      matrix:
        backend: [cblas, cpu, cuda, ggml, onednn, onnxruntime, opencl, python]
    runs-on: ubuntu-24.04
    # The distribution whose packages the legs are proved with.
    container: rust:1.95-bookworm
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - if: matrix.backend == 'cblas' || matrix.backend == 'onednn'
        uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask setup --backend ${{ matrix.backend }}
      - run: cargo xtask test --backend ${{ matrix.backend }}

  install:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      # The checkout is another user's, and the chore clones it.
      - run: git config --global --add safe.directory '*'
      - run: cargo xtask test-install
      - run: apt-get update && apt-get install -y gcc-aarch64-linux-gnu && rustup target add aarch64-unknown-linux-gnu
      - run: cargo check --workspace --all-targets --target aarch64-unknown-linux-gnu

  aarch64:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask test-aarch64

  kit:
    # Only where the repository's variable says that there is such a runner, and never for a pull
    # request, whose code would run on it.
    if: vars.HAS_GPU_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    # An old glibc, 2.31, so that the kit runs on any newer one.
    container: rust:1.95-bullseye
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      # An archive keeps the files' modes, which an artifact does not.
      - run: cargo xtask gpu-kit && tar -cf gpu-kit.tar -C target/release/gpu-kit .
      - uses: actions/upload-artifact@v4
        with:
          name: gpu-kit
          path: gpu-kit.tar

  hardware:
    needs: kit
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: gpu-kit
          path: ${{ runner.temp }}/kit
      - run: tar -xf gpu-kit.tar && ./run ../results
        working-directory: ${{ runner.temp }}/kit
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-results
          path: ${{ runner.temp }}/results
