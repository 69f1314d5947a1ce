"""The shipped networks, as `NAME-VARIANT-vVERSION.safetensors`. A released file never changes."""

EXTENSIONS = ("endless",)
"""A network that was trained with one of these options on is never used for a game without it."""

VALUES_CARRY_OVER = ("flies", "endless")
"""A value network may give hints in a game that differs from its own only in these options."""
