# Publishing the release vX.Y.Z moves the tag vX, which is what users' workflows name.
name: Release

on:
  release:
    types: [released]

permissions: {}

concurrency:
  group: release

jobs:
  verify:
    name: Verify the released commit
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0
        with:
          node-version: 26
          package-manager-cache: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - name: The tag is the package's version, and the newest of its major version
        run: |
          version="v$(node -p 'require("./package.json").version')"
          newest=$(git tag --list "${version%%.*}.*" --sort=-version:refname | grep -v -- - | head -n 1)
          if [ "$GITHUB_REF_NAME" != "$version" ] || [ "$GITHUB_REF_NAME" != "$newest" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, package.json says $version and the newest tag is $newest."
            exit 1
          fi
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3.2.1
        with:
          init-shell: none
      - run: .ci/run

  tag:
    name: Move the major tag
    needs: verify
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write # to move the tag
    steps:
      - name: Point the major tag at the released commit
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          major=${GITHUB_REF_NAME%%.*}
          git="repos/$GITHUB_REPOSITORY/git"
          if gh api --silent "$git/ref/tags/$major"; then
            gh api --method PATCH "$git/refs/tags/$major" -f "sha=$GITHUB_SHA" -F force=true
          else
            gh api --method POST "$git/refs" -f "ref=refs/tags/$major" -f "sha=$GITHUB_SHA"
          fi
