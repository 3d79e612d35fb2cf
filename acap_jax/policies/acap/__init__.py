"""ACAP and its relatives: three phases on partitions of the contexts."""
