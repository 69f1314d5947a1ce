"""What the commands share: flags, errors and output."""
