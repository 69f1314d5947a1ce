"""Speed, strength and endurance. These are measurements, so none of them is a test."""
