"""Pictures of positions and games. Drawing libraries are loaded on first use, and need no screen.

A game's `drawing` part has one function, `draw(position, last) -> envs.pictures.canvas.Canvas`.

Click targets
-------------
`svg(position, targets=True)` adds a `<g class="target" role="button">` for every click that leads to a legal
action. Each can take the keyboard's focus and has an `aria-label`. Some actions take two clicks, so a page is
always at a *step*, at first `""`, and shows only the targets of that step:

    data-step      the step that the target belongs to. All but those of `""` come with `display="none"`.
    data-action    a click plays this action, a number;
    data-next      or else a click goes to this step, which is `""` to take the first click back.

A page needs nothing more, whatever the game:

    if ("action" in target.dataset) play(Number(target.dataset.action));
    else for (const t of targets) t.setAttribute("display", t.dataset.step === target.dataset.next ? "inline" : "none");
"""

from envs.pictures.gif import save_gif
from envs.pictures.stills import pixels, svg

__all__ = ["pixels", "save_gif", "svg"]
