"""Finds mistakes in a user's rules by random play. The public function is `envs.check_game`."""
