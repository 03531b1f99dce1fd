name: Gate
on: [push, pull_request]
permissions:
  contents: read
jobs:
  compare:
    runs-on: ubuntu-latest
    env:
      ENS_CACHE_DIR: ${{ github.workspace }}/.ens_cache
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      # Without NCCL, which only training on several GPUs needs.
      - run: pip install uv && echo nvidia-nccl-cu13 | uv pip install --python python --excludes - .
      - uses: actions/cache/restore@v6
        with:
          path: .ens_cache
          # A saved cache cannot change, so each run saves a new one and restores the latest.
          key: ens-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ens-
      - run: ens compare --baseline examples/baselines --max-drop 1% --junit ens.xml
      # Also after a failed gate: the next push will want these fits most.
      - uses: actions/cache/save@v6
        if: always()
        with:
          path: .ens_cache
          key: ens-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: junit
          path: ens.xml
