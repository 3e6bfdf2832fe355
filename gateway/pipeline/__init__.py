"""The worker: from receipts to claims, events and deliveries."""
