# 3 GB have one copy where three are wanted, and the replicator is switched on late.
stores:
  - {name: disk, count: 8}
rules:
  - {name: all, copies: 3}
datasets: 100
files:
  - {path: run/settings, count: 8, size: 10kB, spread: 1, copies: 1}
  - {path: run/trajectory, count: 2, size: 13MB, spread: 0.5, copies: 1}
bandwidth: 2MB/s
repair_from: 10m
