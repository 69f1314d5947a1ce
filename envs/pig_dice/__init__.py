"""The dice game Pig. `game.py` is the whole game, and the other modules show it to people."""
