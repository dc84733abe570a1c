# Every key of a gems configuration. Only `stores` is required, and
# `gemsctl init URL...` writes a short file for you. See docs/configuration.md.

# The catalog, lock and socket. Keep it on a local disk, outside every store.
state_dir: /var/lib/gems

# After adding a store, run `gemsctl init`.
stores:
  - name: nas
    url: /mnt/nas/gems
    site: lab                 # stores that can be lost together; default: the name
    capacity: 40TB            # the most that gems keeps here; default: no limit
    keep_free: 500GB          # room left to the disk's owner; default: none
    transfers: 4              # reads, and writes, at once; default: 4, or 6 on S3
    stall_timeout: 60s        # give up on a call that moves no byte for this long

  - name: workstation
    url: /mnt/workstation/gems
    site: lab
    grace: 3d                 # off at weekends, so wait longer than repair.grace

  - name: cloud
    url: s3://lab-archive/gems
    endpoint: https://s3.example.org      # leave out for AWS
    region: us-east-1
    access_key: ${ARCHIVE_KEY}            # default: ${AWS_ACCESS_KEY_ID}
    secret_key: ${ARCHIVE_SECRET}         # default: ${AWS_SECRET_ACCESS_KEY}
    price: {storage: 0.023, egress: 0.09} # per GB-month, per GB read
    verify_budget: 1%         # with an egress price, the share reread each month
    unconfirmed: false        # true, as `recover` writes it: never contact this store
    session_token: ${ARCHIVE_TOKEN}       # for temporary keys
    # profile: archive        # instead of the keys: a profile in ~/.aws
    ca_file: /etc/gems/ca.pem # a private certificate authority
    addressing: auto          # or path, or host
    storage_class: STANDARD_IA            # default: the bucket's
    encrypt: {key_file: /etc/gems/keys/rented.key}  # see docs/encryption.md

  - name: cluster
    url: sftp://ann@login.example.edu/scratch/ann/gems  # enough by itself; /~/ is the home folder
    identity_file: /etc/gems/keys/id_ed25519  # default: ssh-agent and the keys in ~/.ssh
    known_hosts: /etc/gems/known_hosts        # default: as ssh
    # ssh_command: ssh -J gate.example.edu    # instead: log in with the system's ssh
    remote_hash: true         # verify on the far side, which needs a shell there
    purge_after: 60d          # the site deletes files of this age, so copies move before
    max_files: 500000         # the inode quota

  - name: campus
    url: chirp://data.example.edu:9094/gems
    auth: [hostname, address] # tried in order; or unix

  - name: rack1
    url: gems://rack1         # the folder that this gemsnode serves; see docs/nodes.md
    site: hpc                 # the site that the node joined at

# Volunteered Chirp servers. A pool holds data only for rules that name it.
pools:
  - name: volunteers
    catalog: catalog.example.edu:9097
    owner: labadmin           # default: anyone
    match: "*.example.edu"    # the server's name; default: any
    min_free: 100GB
    max_servers: 16
    path: /gems               # the folder on each server
    keep_free: 20GB           # a store's keys hold for each server
    encrypt: {key_file: /etc/gems/keys/volunteers.key}

# The first match wins. No match means 3 copies, or 2 with under 3 stores.
rules:
  - name: patients
    match: ["clinic/**"]
    copies: 2
    stores: [nas, workstation]  # never anywhere else
  - name: raw
    match: ["raw/**"]
    copies: 3
    sites: 2                  # the copies span at least two sites
    value: 10                 # losing one costs as much as ten ordinary files; default: 1
    expect_put_every: 7d      # call a person if no put comes for this long
  - name: renders
    match: ["img/**", "**/*.mp4"]
    copies: 2
    min_copies: 1             # how far copies may fall when room runs out
    derivable: true           # can be made again, so it gives way first
    evict: true               # a proven recipe may stand in for the copies
    host_programs: true       # even one that runs programs which the archive does not hold
    max_rebuild: 10m          # the longest wait for an evicted file; default: plan.max_rebuild
  - name: shared
    match: ["shared/**"]
    copies: 3
    stores: [nas, volunteers]
    pool_only: false          # true lets the pool hold every copy
  - name: rest
    copies: 2

# Schedules are cron expressions, in UTC unless they start with CRON_TZ=Area/City.
audit:
  list: "@hourly"             # compare each store's listing with the catalog
  verify: "0 2 * * *"         # reread bytes, oldest first
  verify_within: 30d          # every copy is reread this often

repair:
  grace: 30m                  # how long a store may be away before it is replaced
  bandwidth: 200MB            # per second; default: no cap
  windows:                    # in local time; the first match wins, else bandwidth
    - {from: "08:00", to: "18:00", days: [mon-fri], bandwidth: 10MB}
    - {from: "22:00", to: "06:00", bandwidth: unlimited}    # or off
  tradeoff: 0.5               # between sites: 0 takes the cheapest routes, 1 the fastest
  priority: risk              # or gems, last-copy-first or fifo
  gems:                       # for priority: gems
    samples:                  # the published rows; or coefficients: [70, -28, 15, 12755]
      - {missing: 2, wanted: 4, age: 1h, size: 50kB, priority: 100}
      - {missing: 1, wanted: 4, age: 1h, size: 50kB, priority: 30}
      - {missing: 1, wanted: 3, age: 2h, size: 10MB, priority: 20}
      - {missing: 2, wanted: 3, age: 6h, size: 10MB, priority: 150}
    threshold: 25             # a Problem below this waits; default: none

# How a person is called. Try it with `gemsctl notify --test`.
notify:
  command: [/usr/local/bin/page-admin, --urgent]  # gets the message as JSON on stdin
  webhook: ${CHAT_WEBHOOK}                        # gets it as a POST
  heartbeat: https://monitor.example.org/ping/${MONITOR_TOKEN}  # gemsd GETs it every minute
  after: 24h                  # how old a Problem gets before a person is called

gc:
  schedule: "@daily"
  trash: 14d                  # how long `undelete` works
  versions: 365d              # how long what `put --replace` displaced is kept
  max_trim: 40%               # a pass that would trim more stops and asks

prices:
  storage: 0.023              # per GB-month, for stores with no price of their own
  compute: 0.085              # per hour

plan:
  schedule: "@weekly"         # when gemsd applies a plan; default: off
  max_rebuild: 1h
  reuse: 0.1                  # reads a month assumed for a file that has not been read

recipes:
  executor: slurm             # default: local
  scratch: /shared/gems-scratch   # where recipes run; Slurm's nodes must see it
  parallel: 8
  timeout: 24h
  programs: [/opt/apps]       # more host folders that recipes may read and run
  slurm: {partition: batch, account: lab, args: [--mem=8G]}

# The API over TLS, for `gemsctl --server`; default: no port. See docs/remote.md.
listen:                       # or just `listen: 192.0.2.7:7443`
  address: 192.0.2.7:7443
  cert_file: /etc/gems/tls/cert.pem   # default: gemsd makes a certificate and keeps it
  key_file: /etc/gems/tls/key.pem

# The rights of those who can open the socket. Root and gemsd's own user may do everything.
users:
  - {group: lab, rights: read}
  - {user: ann, rights: write, paths: [raw/ann, out/ann], run: true}
  - {user: bob, rights: admin}

site: lab                     # where this host stands

# How gemsnode agents reach this host; default: no port. See docs/nodes.md.
nodes:
  listen: 192.0.2.7:7444
  advertise: gems.example.edu:7444    # what the nodes dial; default: listen
  nats: ["tls://nats.example.edu:4222"]   # an outside cluster; default: embedded in gemsd
  nats_credentials: /etc/gems/keys/nats.creds
  nats_ca: /etc/gems/nats-ca.pem
  probe_budget: 1GB           # a day, for measuring idle links

# What moving data costs. A site that is not listed is free.
sites:
  - name: cloud
    egress: 0.09              # per GB that leaves the site
    node_price: 0.10          # per node and hour
    probe: false              # true lets probes leave it, although they cost money

# Limits on the planner of routes; default: none. See docs/routes.md.
routing:
  paths: 12                   # the most routes for one blob
  nodes: 4                    # the most nodes per site on them
  replan: true                # false keeps the first plan as links change
  compress: true              # false never uses zstd
  sharing: auto               # within a site; or shared, memory, direct or swarm

# Live data; streams work without this block. See docs/streams.md.
streams:
  seal_size: 16MiB            # a file is sealed at this size,
  seal_after: 10m             # or when its first record is this old
  live_limit: 10GB            # publishers wait while a stream's live log holds this much,
  keep_free: 2GiB             # or state_dir's disk has less free; default: a tenth of it, at most 2GiB
  nats: ["tls://nats.example.edu:4222"]   # an outside cluster; default: embedded in gemsd
  nats_credentials: /etc/gems/keys/nats.creds
  nats_ca: /etc/gems/nats-ca.pem
  replicas: 3                 # of each live log on that cluster; default: 1
