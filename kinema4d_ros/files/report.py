"""`report.html`: the verdict, the findings and the video in one offline file."""

import base64
from html import escape

from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.verdict import Verdict

_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } video { max-width: 100%; } table { border-collapse: collapse; width: 100%; }
td, th { border-bottom: 1px solid #ccc; padding: .35rem .6rem; text-align: left; vertical-align: top; }
.safe { color: #176b2c; } .unsafe { color: #b3261e; } .unknown { color: #8a5a00; }
footer { color: #555; font-size: .85rem; margin-top: 1.5rem; overflow-wrap: anywhere; }
"""


def render_report(verdict: Verdict, video: bytes | None) -> str:
    """The page's text. Names from users' files stay text."""
    player = ""
    if video:
        source = f"data:video/mp4;base64,{base64.b64encode(video).decode()}"
        player = (
            f'<video controls autoplay loop muted src="{source}"></video>'
            "<p>One typical sample. What the arm or a moved object uncovers is filled in, not seen.</p>"
        )
    heads = "".join(f"<th>{head}</th>" for head in ("Kind", "Blocks", "What", "Place (m)", "Probability"))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>kinema4d: {verdict.status}</title><style>{_STYLE}</style>
<h1 class="{verdict.status}">{verdict.status.upper()}</h1>
<p>{escape(verdict.summary)}</p>
{player}
<table><tr>{heads}</tr>{"".join(map(_row, verdict.findings))}</table>
<footer>Model {escape(verdict.model)}, seed {verdict.seed}, trajectory {verdict.trajectory_hash}.
This verdict is advice, not a rated safety function.</footer></html>
"""


def _row(finding: Finding) -> str:
    position = ", ".join(f"{value:.3f}" for value in finding.position or ())
    cells = (
        finding.kind,
        "yes" if finding.blocking else "no",
        finding.message,
        f"{position} in {finding.frame}" if position else "",
        "" if finding.probability is None else f"{finding.probability:.0%}",
    )
    return "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>"
