# Copy this to .github/workflows/pinguard.yml. docs/ci.md says what to change.
name: pinguard

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

env:
  PINGUARD: ./third_party/pinguard # for pip: a clone of pinguard, its wheel, or a git address

jobs:
  build:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04 # a2a3 and a5 need a runner or a container that has CANN
    strategy:
      matrix:
        platform: [a2a3sim, a5sim]
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install -y ccache ninja-build
          pipx install "$PINGUARD"

      - name: Read the pins
        id: pins
        run: pinguard export --platform "$PLATFORM" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/pinguard/checkouts
          key: checkouts-${{ steps.pins.outputs.PTO_ISA_COMMIT }}
      - name: Fetch the pinned checkouts
        run: pinguard sync --platform "$PLATFORM"
      - name: Check the repository
        run: pinguard check

      - name: Check the toolchain
        id: toolchain
        run: |
          key=$(pinguard key --platform "$PLATFORM" --artifact runtime)
          echo "key=$key" >> "$GITHUB_OUTPUT"
      # The keys only choose the cache with the most hits. An entry from another toolchain is never used wrongly.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/pinguard/kernels
          key: build-${{ matrix.platform }}-${{ steps.toolchain.outputs.key }}-${{ github.sha }}
          restore-keys: |
            build-${{ matrix.platform }}-${{ steps.toolchain.outputs.key }}-
            build-${{ matrix.platform }}-

      - name: Build
        run: |
          cmake -B build -G Ninja -DPinguard_DIR="$(pinguard cmake-dir)" -DPLATFORM="$PLATFORM" \
            -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
          cmake --build build
      - name: Verify
        run: pinguard verify --strict --platform "$PLATFORM" build

  bump:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    permissions:
      actions: write
      contents: write
      pull-requests: write
    env:
      BRANCH: bump/pto-isa
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - name: Install
        run: pipx install "$PINGUARD"

      - name: Move pto-isa to its newest commit
        id: bump
        run: |
          set -o pipefail
          printf 'Bump pto-isa\n\n' > "$RUNNER_TEMP/message"
          pinguard bump pto-isa main | tee -a "$RUNNER_TEMP/message"
          git diff --quiet && exit
          git -c user.name=pinguard -c user.email=pinguard@users.noreply.github.com commit -aF "$RUNNER_TEMP/message"
          git push --force origin "HEAD:refs/heads/$BRANCH"
          echo moved=true >> "$GITHUB_OUTPUT"
      - name: Open a pull request
        if: steps.bump.outputs.moved
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [ "$(gh pr list --head "$BRANCH" --json number --jq length)" != 0 ] ||
            gh pr create --head "$BRANCH" --title "Bump pto-isa" --body-file "$RUNNER_TEMP/message"
          # A push with this token starts no workflow by itself.
          gh workflow run pinguard.yml --ref "$BRANCH"
