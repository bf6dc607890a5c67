"""Make OSSL's weights: synthetic and recorded clips, losses, the training loop and export."""
