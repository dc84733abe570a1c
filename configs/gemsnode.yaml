# A gemsnode's settings. `gemsnode join` writes them to node.yaml in the state folder.
# Restart gemsnode after a change. Relative paths start from the state folder.

# These four come from the token and from gemsd.
name: rack1
site: hpc
control: gems.example.edu:7444
control_key: 9166c1046bbc624a81921e7cd67ee6fcd36960f5aec55c28a0b6b963896b254b

listen: ":7445"
# Where gemsd and the other nodes dial. The default is the address that gemsd sees.
advertise: rack1.example.edu:7445

# Served as the store gems://rack1. Without it, the node only relays and copies.
folder: /data/gems
capacity: 2TB
# For all that it sends, and for all that it receives.
bandwidth: 50MB/s
# For copies of streams, which are in the state folder and count towards the capacity.
stream_space: 1GB

# How many stages of users' pipelines gemsd may run here at once. The default is none.
# gemsnode.service says what else they need.
# stages: 8

# For put and get on this machine.
socket: /run/gemsnode/gemsnode.sock

# Only for an outside NATS cluster.
nats_credentials: /etc/gems/rack1.creds
nats_ca: /etc/gems/nats-ca.pem

# Stores of the archive that this machine reaches by itself, written as in gems.yaml.
stores:
  - {name: scratch, url: /lustre/lab/gems}
  - {name: bucket, url: "s3://lab/gems", endpoint: "https://s3.hpc.example.edu", profile: gems}
