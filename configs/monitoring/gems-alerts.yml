# Prometheus alert rules for gems. See docs/monitoring.md.
# A critical alert means that data is out of reach or unwatched, or soon will be.
groups:
  - name: gems
    rules:
      - alert: GemsDown
        expr: up{job="gems"} == 0 or absent(up{job="gems"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: gemsd cannot be scraped, so the archive may be unwatched. Check the service, and the token.

      - alert: GemsNotWorking
        expr: gems_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: gemsd answers, but cannot read its catalog or has stopped watching its stores. Read its log.

      - alert: GemsFilesUnavailable
        expr: gems_unavailable_files > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some files cannot be read or rebuilt. Run gemsctl problems.

      - alert: GemsRepairStalled
        expr: gems_degraded_files > 0 and increase(gems_repaired_bytes_total[15m]) == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Files are below their rule, and nothing has been repaired for two hours. gemsctl problems says why.

      - alert: GemsFilesAtRisk
        expr: gems_degraded_files > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Some files have been below their rule for a day. Run gemsctl status.

      - alert: GemsRepairPaused
        expr: gems_repair_paused == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: Repairs have been paused for 12 hours. Run gemsctl repair resume.

      - alert: GemsStoreUnreachable
        expr: gems_store_state{state="unreachable"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} has not answered for an hour. gemsctl status says why."

      - alert: GemsStoreNearlyFull
        expr: gems_store_room_bytes <= 0.05 * (gems_store_room_bytes + gems_store_used_bytes) and ignoring (state) gems_store_state{state=~"ok|full"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} has under 5% of its room left. Add space, or run gemsctl df."

      - alert: GemsVerificationOverdue
        expr: gems_store_verification_overdue == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} has copies that are overdue for rereading. Run gemsctl audit --verify."

      - alert: GemsStreamsNotSealed
        expr: time() - gems_stream_oldest_unsealed_timestamp_seconds > 2 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Records of a stream have waited two hours to become a file that meets its rule. Run gemsctl stream ls.

      - alert: GemsStateDiskNearlyFull
        expr: gems_state_free_bytes < 1e9 or gems_state_free_bytes < 0.02 * gems_state_size_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The disk of the state folder is nearly full, and gems can record nothing once it is. Make room.

      - alert: GemsCatalogLogGrowing
        expr: gems_catalog_wal_bytes > 1e9
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The catalog's write-ahead log has been over 1 GB for an hour. Look for a program that holds the catalog open.

      - alert: GemsShortOfDescriptors
        expr: process_open_fds{job="gems"} > 0.8 * process_max_fds{job="gems"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: gemsd has over 80% of its file descriptors open. Raise LimitNOFILE.
