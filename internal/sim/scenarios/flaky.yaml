# Two workstations are switched off for two hours every day, for a month. Nothing is ever lost.
stores:
  - {name: server, count: 6}
  - {name: desk, count: 2}
rules:
  - {name: all, copies: 3}
datasets: 300
files:
  - {path: raw/input, count: 2, size: 500MB, spread: 0.5}
bandwidth: 2MB/s
failures:
  - {kind: outage, stores: desk1, at: 3h, lasts: 2h, every: 1d, times: 30}
  - {kind: outage, stores: desk2, at: 15h, lasts: 2h, every: 1d, times: 30}
