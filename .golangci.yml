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
    #
    # Every layer may use config, blob and client, and tests may import upwards.
    # In lax mode the longest matching prefix wins, so each layer is denied the
    # whole module and then allowed what lies below it.
    depguard:
      rules:
        api:
          list-mode: lax
          files: ["${config-path}/internal/api/**", "!$test"]
          deny:
            - {pkg: github.com/gems-archive/gems/cmd, desc: api lies below cmd}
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
        roles:
          list-mode: lax
          files: ["${config-path}/auditor/**", "${config-path}/replicator/**", "${config-path}/gc/**", "${config-path}/planner/**", "!$test"]
          allow:
            - github.com/gems-archive/gems/client
            - github.com/gems-archive/gems/internal/blob
            - github.com/gems-archive/gems/internal/query
            - github.com/gems-archive/gems/internal/config
            - github.com/gems-archive/gems/internal/version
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
            - github.com/gems-archive/gems/policies
            - github.com/gems-archive/gems/internal/wire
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
