"""What we keep in a namespace beside its workloads: the sealing key, and the origin of each submission."""
