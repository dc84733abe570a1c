# Numbers the hot readings of a probe, with their running mean. See docs/pipelines.md.
name: hot
source:
  stream: raw/probe
  from: start
  where: T > 300
stages:
  - name: pick
    run: jq .T
  - name: mean
    run: |
      awk '{ sum += $1; print NR, $1, sum / NR }'
output: derived/hot
