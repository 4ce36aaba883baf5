title: What should we buy?
requests: exported.yaml
scenarios:
  next-term:
    requests:
      class: {accounts: [ml], gpus: "h200:4", cores: 32, node_count: 3}
buy:
  scenario: next-term
  offers:
    large: {model: nvidia-h200, price: 310000}
