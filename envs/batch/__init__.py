"""Games in progress: `Batch`, and the engine that the adapters and the trainers share with it."""
