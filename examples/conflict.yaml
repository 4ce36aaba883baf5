# Three services that each want most of a node, and two nodes to put them on.
reservations:
  gateway: &service
    users: [llmgw]
    gpus: h200:5
    cores: 40
    nodes: gpu[49-50]
    node_count: 1
  eval:
    <<: *service
    users: [alice]
  demo:
    <<: *service
    users: [bob]
