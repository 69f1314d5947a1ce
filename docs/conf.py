"""How `make docs` builds the manual and the API reference as a site.

The site's source is the repository's root, so that the Markdown has the same links in both.
"""

from importlib.metadata import version as installed_version

project = "flyflea"
release = installed_version("flyflea")
author = "The flyflea contributors"

CONTENTS = {
    "In an hour": ["training", "envs", "your-own-idea", "benchmark", "adding-a-game"],
    "Games": ["fliegenschmaus", "floh-am-po", "royal-ur", "pig-dice"],
    "Tools": ["gpu", "agents", "search", "evaluation", "perfect-play", "play", "workers"],
    "Results": ["measures", "ladder", "performance", "recipes"],
    "Look-up": ["install", "reference", "api/envs", "api/agents", "api/training", "formats"],
    "The project": ["../CHANGELOG", "architecture"],
}

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
default_role = "code"
html_theme = "furo"
html_title = f"flyflea {release}"
html_show_copyright = False


def _add_contents(app, page, source):
    """Give the README the site's table of contents, which the repository does not need."""
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            entries = "\n".join(f"docs/{name}" for name in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def setup(app):
    app.connect("source-read", _add_contents)
