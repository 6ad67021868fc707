# Checks the plugin, and fails a pull request that makes it slower.
name: Etalon

on: [push, pull_request]

permissions:
  contents: read

env:
  # Where Etalon's source is, as OWNER/NAME, and the commit to use.
  ETALON_REPOSITORY: ${{ vars.ETALON_REPOSITORY }}
  ETALON_REF: main
  # What builds the plugin, and what that leaves.
  BUILD: "@build@"
  PLUGIN: "@plugin@"

jobs:
  etalon:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - run: rustup default 1.95
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.ETALON_REPOSITORY }}
          ref: ${{ env.ETALON_REF }}
          path: etalon
      - run: cd etalon && cargo xtask install --prefix ~/.cargo
      - uses: actions/checkout@v4
        with:
          path: new
      - run: (cd new && $BUILD) && etalon check -b "new/$PLUGIN" --out runs/check
      - if: github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: old
      # Both run in this one job, so they share a machine. The verdicts go to the job's summary.
      - if: github.event_name == 'pull_request'
        run: (cd old && $BUILD) && etalon ab "old/$PLUGIN" "new/$PLUGIN" --cases new/cases.toml --out runs/gate
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: etalon
          path: runs
