# Half the stores die at once, and the rest have no room for three copies of everything.
stores:
  - {name: disk, count: 12, capacity: 180GB}
rules:
  - {name: outputs, match: "out/**", copies: 3, min_copies: 1, derivable: true}
  - {name: originals, copies: 3}
datasets: 200
files:
  - {path: config/settings, count: 3, size: 50kB, spread: 1}
  - {path: raw/input, size: 500MB, spread: 0.5}
  - {path: out/result, count: 6, size: 300MB, spread: 0.8}
bandwidth: 50MB/s
failures:
  - {kind: death, count: 50%, at: 10m}
