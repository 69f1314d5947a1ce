"""The shipped networks, as `NAME-VARIANT-vVERSION.safetensors`. A released file never changes."""
