# Makes a compressed file of each table, with a program that is given files. See docs/pipelines.md.
name: pack
source:
  files: raw/tables
  match: size > 0
stages:
  - name: sort
    run: [sort, -n, -o, "{out}", "{in}"]
    each: item
    copies: 4
  - name: compress
    run: gzip -n
    each: item
    suffix: .txt.gz
    timeout: 10m
    on_failure: set_aside
output:
  folder: derived/tables
