"""The Royal Game of Ur. `game.py` is the whole game, and the other modules show it to people."""
