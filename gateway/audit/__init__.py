"""Evidence: verifying the chain, checkpoints, bundles and erasure."""
