# Gates a plugin's pull requests. Copy it to .github/workflows/, and set the four variables.
name: Gate

on: pull_request

permissions:
  contents: read

env:
  # Where Etalon's source is, and the commit to use.
  ETALON_REPOSITORY: ${{ vars.ETALON_REPOSITORY }}
  ETALON_REF: main
  # What your build leaves, and the cases to guard.
  PLUGIN: target/release/libmy_backend.so
  CASES: gate.toml

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: old
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.ETALON_REPOSITORY }}
          ref: ${{ env.ETALON_REF }}
          path: etalon
      - run: rustup default 1.95
      - run: cargo install --locked --path etalon/crates/cli
      - name: Build both versions
        run: for side in old new; do (cd "$side" && cargo build --release); done
      # Both run in this one job, so they share a machine. The verdicts go to the job's summary.
      - run: etalon ab "old/$PLUGIN" "new/$PLUGIN" --cases "new/$CASES" --out gate
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gate
          path: gate
