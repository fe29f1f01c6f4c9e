"""A view, and the one page that it makes. All that comes from the input travels as JSON, and never as markup."""

import html
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec

from eovkit.forensics.text import printable

_ASSETS = Path(__file__).with_name("assets")

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src '{style_hash}'; script-src '{script_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript>This page needs JavaScript. Without -o, eovkit view prints the same as text.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


@dataclass(frozen=True)
class View:
    title: str
    data: object
    """What the scripts get as `DATA`."""
    assets: Sequence[str]
    """The names of its styles and scripts, which are joined in this order after the base ones."""
    lines: Sequence[str]
    kind: str = "ledger"
    """Or trace, counterexample, mismatch, log or rejected-log."""
    steps: int = 0
    step: int | None = None
    """The step that it opens at. A ledger has none."""
    left_out: Sequence[str] = ()
    """What the input holds, and the view does not show."""

    def text(self) -> str:
        return printable("\n".join(self.lines))

    def html(self) -> str:
        """The page's policy lets it run its own script and nothing else, and reach no network."""
        names = ["base.css", "base.js", *self.assets]
        style, script = (
            "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names if name.endswith(suffix))
            for suffix in (".css", ".js")
        )
        return _PAGE.format(
            title=html.escape(printable(self.title)),
            data=msgspec.json.encode(self.data).decode().replace("<", "\\u003c"),
            style=style,
            script=script,
            style_hash=policy_hash(style),
            script_hash=policy_hash(script),
        )

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        """In a frame, so that neither its keys nor its styles reach the notebook."""
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 760px; border: 0"'
        title, page = html.escape(printable(self.title)), html.escape(self.html())
        return f'<iframe {frame} title="{title}" srcdoc="{page}"></iframe>'


def policy_hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
