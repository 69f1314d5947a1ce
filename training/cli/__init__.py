"""What the commands share: flags, messages and progress bars."""
