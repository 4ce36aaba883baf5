# Exported by scarve from the cluster lab at 2026-12-29T17:11:15Z.
reservations:
  course:
    accounts:
    - physics
    gpus: h200:2
    cores: 6
    memory: 100G
    nodes: n2
    partition: gpu
  nightly:
    users:
    - alice
    - bob
    cores: 4
    nodes: n2
    partition: gpu
    start: 2026-12-30T17:11:07+00:00
    end: 2026-12-31T01:11:07+00:00
    recur: daily
