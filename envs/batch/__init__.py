"""Games in progress: `Batch`, and the slots and seating that the adapters and trainers share with it."""
