"""Plays a game in the terminal, by one typed line at a time."""

import io
import re
import sys
import textwrap

from envs import Position
from envs.support import UsageError, checks, parsing, plain, say
from training import outputs
from training.evaluation.analysis import rank_actions
from training.play.lobby import Lobby
from training.play.terminal_analysis import print_moves, print_ranking, print_summary

_WHERE_TO_CLICK = re.compile(r"\s*\bPick [^.]*\.")
"""A sentence of a guide's advice that makes sense only on the page."""

_HELP = """\
a number     play the action with that number; its name works too
rules        how the game is played
hint         rank the legal actions
undo         take back your last action; the same cards and throws come again
analyse      the game so far: luck, each player's mistakes, and the worst ones
moves        every move, with each seat's chances after it
show N       the position before move N, with its actions ranked
save FILE    write the game as a record
new          begin another game
quit         leave"""


def play(lobby: Lobby) -> int:
    """Play games by the commands on standard input, until the input ends or says `quit`.

    Returns:
        The exit status, which is 1 if the session ended while the game was stuck at a failing
        agent.
    """
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    session = _Session(lobby)
    while True:
        session.catch_up()
        try:
            continues = session.handle_line(input(session.prompt()))
        except EOFError:
            print()
            break
        except BrokenPipeError:
            raise
        except (UsageError, OSError) as error:
            say(str(error))
            continue
        if not continues:
            break
    return 1 if session.has_failed_agent else 0


class _Session:
    """The game that is being played in the terminal, and what has been shown of it."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._live_game = lobby.first()
        self._shown_revision: int | None = None
        self.has_failed_agent = False
        self._introduce()

    def catch_up(self) -> None:
        """Let chance and the agents move until a person must act, and show any new position."""
        live = self._live_game
        self.has_failed_agent = False
        try:
            while not live.ending and not live.awaits_person:
                live.advance()
                self._announce_last_move()
        except UsageError as error:
            self.has_failed_agent = True
            advice = "Press Enter to ask again, or type undo, save FILE, new or quit."
            say(*error.trace.splitlines(), f"{error}. {advice}")
        if self._shown_revision == live.revision:
            return
        self._shown_revision = live.revision
        _print_position(live.position)
        if live.awaits_person:
            self._print_choices()
        elif live.ending:
            self._print_ending(live.ending)

    def prompt(self) -> str:
        """Return the prompt, which names the person who is to move."""
        live = self._live_game
        name = plain(live.name(live.position.player)) if live.awaits_person else ""
        return f"{name}> "

    def handle_line(self, line: str) -> bool:
        """Carry out one typed command or action. Return False if the user wants to quit."""
        word, _, rest = line.strip().partition(" ")
        match word.lower(), rest:
            case "", _:
                pass
            case "quit" | "exit" | "q", _:
                return False
            case "help" | "?", "":
                print(_HELP)
            case "rules", "":
                self._print_rules()
            case "hint", "":
                self._print_hint()
            case "undo", "":
                self._live_game.undo()
            case "analyse" | "analyze", "":
                print_summary(self._live_game, self._live_game.analyse())
            case "moves", "":
                print_moves(self._live_game, self._live_game.analyse())
            case "show", _:
                self._show_move(rest)
            case "save", _:
                self._save(rest.strip())
            case "new", "":
                self._begin_another()
            case _:
                self._play(line.strip())
        return True

    def _introduce(self) -> None:
        live = self._live_game
        names = [live.name(seat) for seat in range(live.game.num_players)]
        print(plain(f"{live.guide.title(live.game)}: {', '.join(names)}"))
        if live.origin:
            print(plain(live.origin))
        print("Type help for the commands, or rules.\n")

    def _announce_last_move(self) -> None:
        print(plain(self._live_game.log[-1].text))

    def _print_choices(self) -> None:
        guide = self._live_game.guide
        position = self._live_game.position
        advice = _WHERE_TO_CLICK.sub("", guide.advice(position))
        print(plain(f"{advice} Type a number:".lstrip()))
        for number, action in enumerate(position.legal_actions(), 1):
            print(f"{number:>4}  {plain(guide.action_text(position, action))}")

    def _print_ending(self, ending: str) -> None:
        print(plain(ending))
        print()
        try:
            analysis = self._live_game.analyse()
            if self._live_game.is_replay:
                # A replay's moves have not been announced one by one.
                print_moves(self._live_game, analysis)
                print()
            print_summary(self._live_game, analysis)
        except UsageError as error:
            say(f"There is no analysis: {error}")
        print("\nType show N, moves, save FILE, new or quit.")

    def _print_rules(self) -> None:
        lessons = self._live_game.guide.lessons(self._live_game.game)
        if not lessons:
            raise UsageError("this game comes with no guide")
        for heading, text, _ in lessons:
            print(f"\n{plain(heading)}")
            print(textwrap.fill(plain(text), width=100))

    def _print_hint(self) -> None:
        live = self._live_game
        ranking = live.hint()
        print(plain(live.judge.source))
        print_ranking(live, live.position, ranking)

    def _show_move(self, typed_number: str) -> None:
        live = self._live_game
        number = parsing.count(typed_number, "the move to show", low=0, high=len(live.moves))
        position = live.positions[number]
        _print_position(position)
        if position.legal_actions():
            played = live.moves[number] if number < len(live.moves) else None
            print_ranking(live, position, rank_actions(live.judge, position), played)

    def _play(self, typed: str) -> None:
        """Play the action that was typed: by its number in the list, its name, or its text."""
        live = self._live_game
        if live.ending:
            raise UsageError(
                f"the game is over, and {checks.show(typed)} is no command. Type new, or help."
            )
        legal = live.position.legal_actions() if live.awaits_person else []
        actions = {str(number): action for number, action in enumerate(legal, 1)}
        for action in legal:
            actions[checks.fold(live.game.action_name(action))] = action
        for action in legal:
            actions[checks.fold(live.guide.action_text(live.position, action))] = action

        # `checks.fold` drops case, spaces and signs. A number is not folded, or -1 would become 1.
        is_number = typed.lstrip("+-").isdigit()
        key = typed if is_number else checks.fold(typed)
        if key not in actions:
            numbers = f"a number from 1 to {len(legal)}, or " if legal else ""
            raise UsageError(
                f"{checks.show(typed)} is no legal action and no command. Type {numbers}help."
            )
        live.play(actions[key])
        self._announce_last_move()

    def _begin_another(self) -> None:
        self._live_game = self._lobby.open()
        self._shown_revision = None
        self._introduce()

    def _save(self, file_name: str) -> None:
        if not file_name:
            raise UsageError("save needs a file, as in: save game.jsonl")
        path = parsing.path(file_name)
        outputs.require_writable({"the record": path})
        outputs.write(path, self._live_game.record().line())
        print(plain(f"Saved as {path}"))


def _print_position(position: Position) -> None:
    print()
    for line in str(position).split("\n"):
        print(plain(line))
    print()
