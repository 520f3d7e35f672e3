name: Set up
description: Installs Deno and Node, and points the import map at the standard library on JSR.

runs:
  using: composite
  steps:
    - uses: denoland/setup-deno@v2
      with:
        deno-version: 2.9.6
    - uses: actions/setup-node@v4
      with:
        node-version: 20
    - run: deno task use-jsr && deno install
      shell: bash
