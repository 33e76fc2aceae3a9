name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, so that the binaries work with an older glibc.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-14, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: ipukit-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: cargo build --release --locked --package ipukit-cli
      - name: Run an example
        run: |
          model=crates/ipukit/examples/models/tiny-bert
          target/release/ipukit run "$model.onnx" --model \
            --inputs "$model.inputs.npz" --expect "$model.expected.npz"
      - name: Pack
        run: |
          mkdir -p "$NAME/completions"
          cp target/release/ipukit README.md LICENSE "$NAME"
          for shell in bash zsh fish; do
            target/release/ipukit completions "$shell" > "$NAME/completions/ipukit.$shell"
          done
          tar czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum ./*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
