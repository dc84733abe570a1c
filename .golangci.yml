version: "2"

run:
  tests: true
  timeout: 10m

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt

linters:
  default: standard
  enable:
    - bodyclose # a leaked response holds a connection to a store
    - depguard # the import directions below
    - durationcheck # a duration times a duration
    - errorlint # callers sort errors with errors.Is, so they must stay wrapped
    - nilnesserr # returning an error that is known to be nil hides the real one
    - nolintlint # an exception names its linter and its reason
    - rowserrcheck # a query cut short must not pass for a whole one

  exclusions:
    rules:
      # The JSON library has this option; staticcheck does not know it yet.
      - linters: [staticcheck]
        text: "SA5008: .* unknown `embed` tag option"

  settings:
    errorlint:
      errorf: false # %v deliberately hides a cause that callers must not act on
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports run one way:
    #
    #   cmd → api → engine → auditor, replicator, gc → archive → fleet
    #       → transfer, journal, metadb → store, policies
    #   cmd → sim → engine, and engine → notify
    #   cmd → web, metrics → api → present, stream/source
    #   engine → stream/keeper, stream/pipeline → archive
    #   engine → stream/mirror, stream/trigger → stream/view → stream
    #
    # Every layer may use config, blob, client, disk and sleep, and tests may import upwards.
    # In lax mode the longest matching prefix wins, so each layer is denied the
    # whole module and then allowed what lies below it.
    depguard:
      rules:
        web:
          list-mode: lax
          files: ["${config-path}/internal/web/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/access
            - github.com/gems-archive/gems/internal/api
            - github.com/gems-archive/gems/internal/present
            - github.com/gems-archive/gems/internal/wire
          deny:
            - {pkg: github.com/gems-archive/gems, desc: the dashboard sees only the guarded Service}
        metrics:
          list-mode: lax
          files: ["${config-path}/internal/metrics/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/access
            - github.com/gems-archive/gems/internal/api
            - github.com/gems-archive/gems/internal/engine
          deny:
            - {pkg: github.com/gems-archive/gems, desc: metrics asks the engine and nothing below it}
        api:
          list-mode: lax
          files: ["${config-path}/internal/api/**", "!$test"]
          deny:
            - {pkg: github.com/gems-archive/gems/cmd, desc: api lies below cmd}
            - {pkg: github.com/gems-archive/gems/internal/metrics, desc: metrics mounts itself on api}
            - {pkg: github.com/gems-archive/gems/internal/web, desc: the dashboard mounts itself on api}
        sim:
          list-mode: lax
          files: ["${config-path}/internal/sim/**", "!$test"]
          deny:
            - {pkg: github.com/gems-archive/gems/cmd, desc: sim lies below cmd}
            - {pkg: github.com/gems-archive/gems/internal/api, desc: sim drives the roles directly}
        engine:
          list-mode: lax
          files: ["${config-path}/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/gems-archive/gems/cmd, desc: engine lies below api and cmd}
            - {pkg: github.com/gems-archive/gems/internal/api, desc: engine lies below api and cmd}
            - {pkg: github.com/gems-archive/gems/internal/kafka, desc: only a publisher reads Kafka}
            - {pkg: github.com/gems-archive/gems/internal/hub$, desc: gemsd injects what needs NATS}
            - {pkg: github.com/gems-archive/gems/internal/stream/livelog, desc: gemsd injects what needs NATS}
        stream-writers:
          list-mode: lax
          files: ["${config-path}/internal/stream/keeper/**", "${config-path}/internal/stream/pipeline/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/metadb
            - github.com/gems-archive/gems/internal/archive
            - github.com/gems-archive/gems/internal/executor
            - github.com/gems-archive/gems/internal/fleet
            - github.com/gems-archive/gems/internal/stream$
            - github.com/gems-archive/gems/internal/stream/stage
            - github.com/gems-archive/gems/internal/stream/view
          deny:
            - {pkg: github.com/gems-archive/gems, desc: keeper and pipeline lie between engine and archive}
        stream-logs:
          list-mode: lax
          files: ["${config-path}/internal/stream/livelog/**", "${config-path}/internal/stream/mirror/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/hub/bus
            - github.com/gems-archive/gems/internal/mesh
            - github.com/gems-archive/gems/internal/store/dir
            - github.com/gems-archive/gems/internal/stream$
            - github.com/gems-archive/gems/internal/stream/view
            - github.com/gems-archive/gems/internal/wire
          deny:
            - {pkg: github.com/gems-archive/gems, desc: logs and mirrors know no catalog}
        stream-readers:
          list-mode: lax
          files: ["${config-path}/internal/stream/*.go", "${config-path}/internal/stream/quality/**", "${config-path}/internal/stream/stage/**", "${config-path}/internal/stream/trigger/**", "${config-path}/internal/stream/view/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/executor
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/stream$
            - github.com/gems-archive/gems/internal/stream/quality
            - github.com/gems-archive/gems/internal/stream/view
          deny:
            - {pkg: github.com/gems-archive/gems, desc: readers see a stream only through its contracts}
        stream-sources:
          list-mode: lax
          files: ["${config-path}/internal/stream/source/**", "${config-path}/internal/kafka/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/stream/source
          deny:
            - {pkg: github.com/gems-archive/gems, desc: sources run on the host of the publisher}
        present:
          list-mode: lax
          files: ["${config-path}/internal/present/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/drawing
            - github.com/gems-archive/gems/internal/lazy
          deny:
            - {pkg: github.com/gems-archive/gems, desc: present only words and draws}
        roles:
          list-mode: lax
          files: ["${config-path}/auditor/**", "${config-path}/replicator/**", "${config-path}/gc/**", "${config-path}/planner/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/store
            - github.com/gems-archive/gems/internal/journal
            - github.com/gems-archive/gems/internal/transfer
            - github.com/gems-archive/gems/metadb
            - github.com/gems-archive/gems/internal/fleet
            - github.com/gems-archive/gems/internal/archive
            - github.com/gems-archive/gems/internal/recipe
            - github.com/gems-archive/gems/planner/
            - github.com/gems-archive/gems/internal/drawing
          deny:
            - {pkg: github.com/gems-archive/gems, desc: roles meet in the catalog and import only the layers below}
        archive:
          list-mode: lax
          files: ["${config-path}/internal/archive/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/store
            - github.com/gems-archive/gems/internal/journal
            - github.com/gems-archive/gems/internal/transfer
            - github.com/gems-archive/gems/metadb
            - github.com/gems-archive/gems/internal/fleet
            - github.com/gems-archive/gems/internal/desk
          deny:
            - {pkg: github.com/gems-archive/gems, desc: archive lies below the roles}
        fleet:
          list-mode: lax
          files: ["${config-path}/internal/fleet/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/store
            - github.com/gems-archive/gems/internal/marker
            - github.com/gems-archive/gems/internal/journal
            - github.com/gems-archive/gems/internal/transfer
            - github.com/gems-archive/gems/metadb
          deny:
            - {pkg: github.com/gems-archive/gems, desc: fleet lies below archive}
        notify:
          list-mode: lax
          files: ["${config-path}/internal/notify/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
          deny:
            - {pkg: github.com/gems-archive/gems, desc: notify only delivers}
        metadb:
          list-mode: lax
          files: ["${config-path}/metadb/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/store
            - github.com/gems-archive/gems/internal/journal
          deny:
            - {pkg: github.com/gems-archive/gems, desc: metadb lies below archive and moves no bytes}
        transfer-and-journal:
          list-mode: lax
          files: ["${config-path}/internal/transfer/**", "${config-path}/internal/journal/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/store
          deny:
            - {pkg: github.com/gems-archive/gems, desc: transfer and journal know no catalog}
        store:
          list-mode: lax
          files: ["${config-path}/internal/store/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/internal/store
          deny:
            - {pkg: github.com/gems-archive/gems, desc: backends know nothing of policy or the catalog}
        shared:
          list-mode: lax
          files: ["${config-path}/client/**", "${config-path}/internal/blob/**", "${config-path}/internal/config/**", "${config-path}/internal/wire/**", "${config-path}/policies/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
            - github.com/gems-archive/gems/internal/disk
            - github.com/gems-archive/gems/internal/lazy
            - github.com/gems-archive/gems/internal/sleep
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/wire
          deny:
            - {pkg: github.com/gems-archive/gems, desc: every layer imports this package}
        leaves:
          list-mode: lax
          files: ["${config-path}/internal/disk/**", "${config-path}/internal/sleep/**", "!$test"]
          deny:
            - {pkg: github.com/gems-archive/gems, desc: every layer imports this package}
        no-io:
          list-mode: lax
          files: ["${config-path}/policies/**", "!$test"]
          deny:
            - {pkg: os, desc: policies does no I/O}
            - {pkg: io/fs, desc: policies does no I/O}
            - {pkg: io/ioutil, desc: policies does no I/O}
            - {pkg: net, desc: policies does no I/O}
            - {pkg: log, desc: policies does no I/O}
            - {pkg: syscall, desc: policies does no I/O}
            - {pkg: golang.org/x/sys, desc: policies does no I/O}
            - {pkg: github.com/rs/zerolog, desc: policies does no I/O}
        no-cgo:
          list-mode: lax
          files: ["${config-path}/client/**", "${config-path}/internal/blob/**", "${config-path}/internal/config/**", "${config-path}/internal/wire/**", "${config-path}/policies/**", "!$test"]
          deny:
            - {pkg: C$, desc: client builds without cgo}
            - {pkg: runtime/cgo, desc: client builds without cgo}
        sql:
          list-mode: lax
          files: ["$all", "!${config-path}/metadb/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: every SQL statement lives in metadb}
            - {pkg: github.com/mattn/go-sqlite3, desc: every SQL statement lives in metadb}
            - {pkg: github.com/pressly/goose, desc: every SQL statement lives in metadb}
