"""Measures rdma-rendezvous and other systems. docs/reference/performance.md has the method."""
