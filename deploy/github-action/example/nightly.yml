# For an engine's repository, as .github/workflows/nightly.yml, with watch.yaml in .github/.
# Each night it builds an image of the default branch, and asks warmlap whether that has regressed.
#
# Variable: WARMLAP_SERVER. Secret: WARMLAP_TOKEN, with the role submit. warmlap must be on the runner's PATH.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# A series takes its builds one after the other.
concurrency:
  group: warmlap-nightly

jobs:
  watch:
    # Agents pull nothing. This runner is on the GPU node, which must also keep the earlier images.
    runs-on: [self-hosted, linux]
    timeout-minutes: 720
    env:
      WARMLAP_SERVER: ${{ vars.WARMLAP_SERVER }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Build the image
        run: docker build --tag "engine:$GITHUB_SHA" .

      - name: Add it to the series
        env:
          WARMLAP_TOKEN: ${{ secrets.WARMLAP_TOKEN }}
        run: warmlap watch .github/watch.yaml --series nightly --build "$GITHUB_SHA" --fail-on regression

      - name: Show the series
        if: ${{ !cancelled() }}
        env:
          WARMLAP_TOKEN: ${{ secrets.WARMLAP_TOKEN }}
        run: warmlap series nightly --format markdown >>"$GITHUB_STEP_SUMMARY"
