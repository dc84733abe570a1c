# Six of twenty stores die, and four more when repair has barely begun.
stores:
  - {name: disk, count: 20}
rules:
  - {name: outputs, match: "out/**", copies: 3, derivable: true}
  - {name: originals, copies: 3}
datasets: 2000
files:
  - {path: config/settings, count: 3, size: 50kB, spread: 1}
  - {path: raw/input, size: 200MB, spread: 1}
  - {path: out/result, count: 6, size: 300MB, spread: 1.5}
bandwidth: 50MB/s
failures:
  - {kind: death, count: 30%, at: 1h}
  - {kind: death, count: 20%, after_copying: 3%}
stop_after_failures: true
