# A term's reservations in one file, with most of the request keys.
objective: [stranded-gpus, nodes]
reservations:
  gateway:
    users: [llmgw]
    gpus: h200:2
    cores: 24
    memory: 400G
    affinity: one-socket
    flags: [magnetic]
  standby:
    users: [llmgw]
    gpus: h200:2
    cores: 24
    memory: 400G
    nodes: gpu52
    apart_from: [gateway]
  class:
    accounts: [physics]
    gpus: 2
    cores: 16
    node_count: 2
    affinity: local
    start: 2027-01-05T09:00
    duration: 3h
    recur: weekly
  benchmark:
    users: [carol]
    whole_node: true
    nodes: gpu51
    start: earliest
    duration: 36h
  hackathon:
    accounts: [ml]
    gpus: h200:8
    cores: 64
    node_count: 2
    start: now+2days
    duration: 1-00:00:00
    optional: true
