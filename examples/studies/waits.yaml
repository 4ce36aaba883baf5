# Needs a history: add --history examples/history.txt.
title: How long would our jobs wait?
reservations:
  gateway: {users: llmgw, gpus: "h200:4", cores: 48}
scenarios:
  growth:
    add_nodes:
      new: {like: gpu49, count: 1}
    sweep:
      add_nodes.new.count: [1, 2, 3]
buy:
  wait: {within: 30s, share: 95%, jobs: gpu}
  offers:
    h200: {like: gpu49, price: 310000}
