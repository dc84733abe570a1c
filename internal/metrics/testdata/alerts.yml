# For `promtool test rules`. Each case names every alert that fires, so any other fails it.
rule_files: [../../../configs/monitoring/gems-alerts.yml]
evaluation_interval: 5m

tests:
  - name: a sound archive, through a put and a restart
    interval: 5m
    input_series:
      - {series: 'up{job="gems"}', values: 1x10 0 1x300}
      - {series: gems_up, values: 1x320}
      - {series: gems_unavailable_files, values: 0x320}
      - {series: gems_degraded_files, values: 0x20 500x6 0x300}
      - {series: gems_repaired_bytes_total, values: 900x10 0x310}
      - {series: gems_repair_paused, values: 0x320}
      - {series: 'gems_store_state{store="a", state="unreachable"}', values: 0x320}
      - {series: 'gems_store_state{store="a", state="ok"}', values: 1x320}
      - {series: 'gems_store_room_bytes{store="a"}', values: 6x320}
      - {series: 'gems_store_used_bytes{store="a"}', values: 94x320}
      - {series: 'gems_store_verification_overdue{store="a"}', values: 0x320}
      - {series: gems_stream_oldest_unsealed_timestamp_seconds, values: -3600+300x320}
      - {series: gems_state_free_bytes, values: 3e9x320}
      - {series: gems_state_size_bytes, values: 1e11x320}
      - {series: gems_catalog_wal_bytes, values: 3e7x10 2e9x5 3e7x300}
      - {series: 'process_open_fds{job="gems"}', values: 70x320}
      - {series: 'process_max_fds{job="gems"}', values: 100x320}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[26h])', eval_time: 26h, exp_samples: []}

  - name: no target at all
    interval: 5m
    promql_expr_test:
      - expr: &firing count by (alertname, store) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="GemsDown"}', value: 1}]

  - name: a target that fails
    interval: 5m
    input_series: [{series: 'up{job="gems"}', values: 1 0x3}]
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="GemsDown"}', value: 1}]}

  - name: what cannot wait
    interval: 5m
    input_series:
      - {series: 'up{job="gems"}', values: 1x5}
      - {series: gems_up, values: 0x5}
      - {series: gems_unavailable_files, values: 1x5}
      - {series: 'gems_state_free_bytes{instance="small"}', values: 9e8x5}
      - {series: 'gems_state_free_bytes{instance="large"}', values: 1e10x5}
      - {series: 'gems_state_size_bytes{instance="large"}', values: 1e12x5}
      - {series: 'process_open_fds{job="gems"}', values: 81x5}
      - {series: 'process_max_fds{job="gems"}', values: 100x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="GemsNotWorking"}', value: 1}
          - {labels: '{alertname="GemsFilesUnavailable"}', value: 1}
          - {labels: '{alertname="GemsStateDiskNearlyFull"}', value: 2}
          - {labels: '{alertname="GemsShortOfDescriptors"}', value: 1}

  - name: a repair that is long, and then stops
    interval: 5m
    input_series:
      - {series: 'up{job="gems"}', values: 1x320}
      - {series: gems_degraded_files, values: 9x320}
      - {series: gems_repaired_bytes_total, values: 0+1000x60 60000x260}
      - {series: gems_repair_paused, values: 0x60 1x260}
    promql_expr_test:
      - {expr: *firing, eval_time: 7h, exp_samples: []}
      - {expr: *firing, eval_time: 7h30m, exp_samples: [{labels: '{alertname="GemsRepairStalled"}', value: 1}]}
      - expr: *firing
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="GemsRepairStalled"}', value: 1}
          - {labels: '{alertname="GemsRepairPaused"}', value: 1}
          - {labels: '{alertname="GemsFilesAtRisk"}', value: 1}

  - name: stores, streams and the catalog
    interval: 5m
    input_series:
      - {series: 'up{job="gems"}', values: 1x300}
      - {series: 'gems_store_state{store="away", state="unreachable"}', values: 1x300}
      - {series: 'gems_store_state{store="tight", state="ok"}', values: 1x300}
      - {series: 'gems_store_room_bytes{store="tight"}', values: 4x300}
      - {series: 'gems_store_used_bytes{store="tight"}', values: 96x300}
      - {series: 'gems_store_state{store="leaving", state="ok"}', values: 0x300}
      - {series: 'gems_store_state{store="leaving", state="draining"}', values: 1x300}
      - {series: 'gems_store_room_bytes{store="leaving"}', values: 0x300}
      - {series: 'gems_store_used_bytes{store="leaving"}', values: 96x300}
      - {series: 'gems_store_verification_overdue{store="tight"}', values: 1x300}
      - {series: gems_stream_oldest_unsealed_timestamp_seconds, values: 0x300}
      - {series: gems_catalog_wal_bytes, values: 2e9x300}
    promql_expr_test:
      - {expr: *firing, eval_time: 55m, exp_samples: []}
      - expr: *firing
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="GemsStoreUnreachable", store="away"}', value: 1}
          - {labels: '{alertname="GemsStoreNearlyFull", store="tight"}', value: 1}
          - {labels: '{alertname="GemsVerificationOverdue", store="tight"}', value: 1}
          - {labels: '{alertname="GemsStreamsNotSealed"}', value: 1}
          - {labels: '{alertname="GemsCatalogLogGrowing"}', value: 1}
    alert_rule_test:
      - eval_time: 1h
        alertname: GemsStoreUnreachable
        exp_alerts:
          - exp_labels: {store: away, state: unreachable, severity: warning}
            exp_annotations: {summary: Store away has not answered for an hour. gemsctl status says why.}
