---
# n2 is under no switch.
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: l[1]
      - switch: l1
        nodes: n1
- topology: racks
  block:
    block_sizes: [1, 2]
    blocks:
      - block: r1
        nodes: n3
      - block: r2
        nodes: n4
- topology: plain
  flat: true
