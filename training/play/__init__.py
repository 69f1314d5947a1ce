"""The command `training.play`: play, watch and analyse games in a browser or a terminal."""
