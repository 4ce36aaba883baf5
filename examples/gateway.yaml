# A permanent carve-out for one service user, on a node that is busy.
reservations:
  gateway:
    users: [llmgw]
    gpus: h200:4
    cores: 48
    memory: 800G
    nodes: gpu49
