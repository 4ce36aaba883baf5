# "New firmware on every node, three at a time."
maintenance:
  firmware:
    nodes: ALL
    duration: 3h
    at_most: 3
