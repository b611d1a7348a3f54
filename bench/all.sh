#!/usr/bin/env bash
# Installs the peers once and the packed Troupe each time, measures, and prints the tables and the targets.
set -euo pipefail
cd "$(dirname "$0")"
node -e 'if (parseInt(process.versions.node) < 24) throw "The peers need Node 24 or later."'

if [ ! -d node_modules ]; then
  npm ci
  npm rebuild better-sqlite3 --ignore-scripts=false
fi
packed=$(mktemp -d)
trap 'rm -rf "$packed"' EXIT
(cd .. && npm pack --loglevel=warn --pack-destination "$packed")
npm install --no-save "$packed"/troupe-*.tgz

if [ "${1:-}" = durable ]; then
  node durable/compare.mjs
  exit
fi
node run.mjs "$@" > results.jsonl
node table.mjs results.jsonl
node targets.mjs results.jsonl
